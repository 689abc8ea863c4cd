/** One line of a diff. Its text is in three parts, of which the middle one is what changed within the line. */
export interface Line {
  kind: 'add' | 'remove' | 'same' | 'file' | 'gap';
  number?: number;
  parts: [string, string, string];
}

/**
 * Reads a unified diff. It drops only headers that it understands, and counts each hunk's lines,
 * so that content which looks like a header is still shown as content.
 */
export function diffLines(diff: string): Line[] {
  const source = diff.replace(/\n$/, '').split('\n');
  const lines: Line[] = [];
  const push = (kind: Line['kind'], text: string, number?: number) =>
    lines.push({ kind, number, parts: [text, '', ''] });
  let [before, after, beforeLeft, afterLeft] = [0, 0, 0, 0];
  for (let i = 0; i < source.length; i++) {
    const text = source[i] ?? '';
    const inHunk = beforeLeft > 0 || afterLeft > 0;
    const hunk = inHunk ? null : /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
    const next = source[i + 1] ?? '';
    if (hunk) {
      [before, beforeLeft] = [Number(hunk[1]), Number(hunk[2] ?? 1)];
      [after, afterLeft] = [Number(hunk[3]), Number(hunk[4] ?? 1)];
      if (before > 1) push('gap', text);
    } else if (!inHunk && text.startsWith('--- ') && next.startsWith('+++ ') && source[i + 2]?.startsWith('@@ ')) {
      push('file', fileTitle(text.slice(4), next.slice(4)));
      i++;
    } else if (text.startsWith('+')) {
      push('add', text.slice(1), inHunk ? after++ : undefined);
      afterLeft--;
    } else if (text.startsWith('-')) {
      push('remove', text.slice(1), inHunk ? before++ : undefined);
      beforeLeft--;
    } else if (text.startsWith(' ') || text === '') {
      push('same', text.slice(1), inHunk ? after++ : undefined);
      before++;
      beforeLeft--;
      afterLeft--;
    } else {
      push('gap', text);
    }
  }
  markChanges(lines);
  return lines;
}

function fileTitle(before: string, after: string): string {
  const [from, to] = [before.replace(/^a\//, ''), after.replace(/^b\//, '')];
  if (from === '/dev/null') return `${to} (new)`;
  if (to === '/dev/null') return `${from} (deleted)`;
  return from === to ? to : `${from} → ${to}`;
}

/** Where some lines replace as many others, finds the words in which each pair differs. */
function markChanges(lines: Line[]): void {
  for (let i = 0; i < lines.length;) {
    const start = i;
    while (lines[i]?.kind === 'remove') i++;
    const middle = i;
    while (lines[i]?.kind === 'add') i++;
    if (i === start) i++;
    else if (middle - start === i - middle) {
      for (let n = 0; n < middle - start; n++) {
        const [removed, added] = [lines[start + n], lines[middle + n]];
        if (removed && added) markPair(removed, added);
      }
    }
  }
}

function markPair(removed: Line, added: Line): void {
  const words = (line: Line): string[] => line.parts[0].match(/[\p{L}\p{M}\p{N}]+|[^]/gu) ?? [];
  const [a, b] = [words(removed), words(added)];
  const shorter = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  if (head + tail === 0) return;
  const split = (w: string[]): Line['parts'] => [
    w.slice(0, head).join(''),
    w.slice(head, w.length - tail).join(''),
    w.slice(w.length - tail).join(''),
  ];
  [removed.parts, added.parts] = [split(a), split(b)];
}
