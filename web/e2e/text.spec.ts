import { expect, test } from '@playwright/test';
import { parseExact, pretty } from '../src/api/json.ts';
import { diffLines } from '../src/ui/diff-lines.ts';
import { escapeUnseen, flatten, reveal, revealName } from '../src/ui/reveal.ts';

/** Yields the same random texts on every run. */
function* texts(parts: string[]): Generator<string> {
  let seed = 1;
  const below = (n: number) => (seed = (seed * 48271) % 0x7fffffff) % n;
  for (let n = 0; n < 2000; n++) yield Array.from({ length: below(30) }, () => parts[below(parts.length)]).join('');
}

const unseen = [
  '\u200b',
  '\u202e',
  '\u2066',
  '\u00a0',
  '\u3164',
  '\u2800',
  '\0',
  '\r',
  '\x1b',
  '\ufe0f',
  '\u{e0041}',
  '\ud800',
];

test('no invisible character is shown unmarked, or left bare in an edit', () => {
  for (const text of texts([...unseen, 'a', ' ', '\n', 'é', '語', '"', '\\'])) {
    const json = escapeUnseen(pretty({ text }));
    const shown = flatten(reveal(text)) + flatten(revealName(text)) + json;
    if (Array.from(shown).some((char) => unseen.includes(char))) throw new Error(`bare in ${json}`);
    if (pretty(parseExact(json)) !== pretty({ text })) throw new Error(`changed: ${json}`);
  }
  expect(flatten(reveal('a\u200b'.repeat(5000)))).not.toContain('\u200b');
  expect(reveal('a\u200b'.repeat(5000)).length).toBeLessThan(1100);
});

test('ordinary text in any script is left alone, and tricks are named', () => {
  const ordinary = 'Grüße, привет, 你好, مرحبا, नमस्ते 👩‍👩‍👧 ❤️ 1️⃣\n\n\tok';
  expect(reveal(ordinary)).toEqual([{ text: ordinary }]);
  expect(flatten(reveal(`ls${'\n'.repeat(41)}rm`))).toBe('ls\n⟦40 blank lines⟧\nrm');
  expect(flatten(reveal('curl b\u0430nk.example'))).toBe('curl b⟦\u0430 U+0430⟧nk.example');
  expect(flatten(revealName('bänk.example '))).toBe('b⟦ä U+00E4⟧nk.example⟦U+0020⟧');
});

test('a diff shows every changed line, also one that looks like a header', () => {
  for (const text of texts(['-- a\n', '++ b\n', '@@ -1 +1 @@\n', 'x y\n', '\n', '\\ z\n', 'x z\n'])) {
    const lines = text.split('\n').slice(0, -1);
    const [removed, added] = [lines.slice(0, lines.length >> 1), lines.slice(lines.length >> 1)];
    const body = [...removed.map((line) => `-${line}`), ...added.map((line) => `+${line}`)];
    const shown = diffLines(
      ['--- f', '+++ f', `@@ -1,${removed.length} +1,${added.length} @@`, ...body, ''].join('\n'),
    );
    const changes = shown.slice(1).map(({ kind, parts }) => (kind === 'add' ? '+' : '-') + parts.join(''));
    if (pretty(changes) !== pretty(body)) expect(changes).toEqual(body);
  }
});
