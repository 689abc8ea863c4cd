/** A stretch of text. A marked one stands for characters that the eye would miss. */
export interface Piece {
  text: string;
  marked?: boolean;
}

const unseen = String.raw`[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC]--[ \n\t]]`;
const twin = String.raw`[\p{sc=Cyrillic}\p{sc=Greek}]`;
const disguised = `(?<=[a-zA-Z])${twin}|${twin}(?=[a-zA-Z])`;
// Whole emoji come first, so that the joiners inside them are not marked.
const suspect = new RegExp(
  String.raw`(?=[^\0-\x7f]|.\uFE0F)\p{RGI_Emoji}|(${unseen}+)|(\n(?:[ \t]*\n){5,})|(${disguised})`,
  'gv',
);
const mostMarks = 500;

function codePoint(char: string): string {
  return `U+${(char.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}`;
}

function nameOf(run: string): string {
  const chars = Array.from(run);
  if (run === '\r') return 'CR';
  // Tag characters mirror ASCII: a model reads them, and a screen shows nothing.
  if (/^[\u{E0020}-\u{E007E}]+$/u.test(run)) {
    return `hidden text: ${chars.map((c) => String.fromCharCode((c.codePointAt(0) ?? 0) - 0xe0000)).join('')}`;
  }
  const names = chars.slice(0, 3).map(codePoint).join(' ');
  return chars.length > 3 ? `${names} and ${chars.length - 3} more hidden` : names;
}

/**
 * Splits text to show what the eye would miss: invisible characters, Cyrillic or Greek letters inside
 * Latin words, and blank lines that would push text out of sight.
 */
export function reveal(text: string): Piece[] {
  const pieces: Piece[] = [];
  let end = 0;
  for (const match of text.matchAll(suspect)) {
    const [whole, hidden, blank, letter] = match;
    if (!hidden && !blank && !letter) continue;
    pieces.push({ text: text.slice(end, match.index) + (blank ? '\n' : '') });
    const name = blank ? `${blank.split('\n').length - 2} blank lines` : nameOf(whole);
    pieces.push({ text: letter ? `${letter} ${name}` : name, marked: true });
    end = match.index + whole.length - (blank ? 1 : 0);
  }
  pieces.push({ text: text.slice(end) });
  // Past a bound, marks become bracketed text, so that a hostile value cannot stall the page.
  const rest = pieces.splice(2 * mostMarks);
  return [...pieces, { text: flatten(rest) }].filter((piece) => piece.text);
}

/** Like reveal, for an address or name: it also marks spaces at the ends, and letters that may pass for ASCII ones. */
export function revealName(text: string): Piece[] {
  if (!/[a-z]/i.test(text)) return reveal(text);
  return reveal(text).flatMap((piece, i, all) => {
    if (piece.marked) return piece;
    const ends = `${i === 0 ? '^\\s|' : ''}${i === all.length - 1 ? '\\s$|' : ''}`;
    return piece.text
      .split(new RegExp(`(${ends}[^ -~])`, 'u'))
      .map((part, n) => (n % 2 ? { text: `${part.trim()} ${codePoint(part)}`.trim(), marked: true } : { text: part }));
  });
}

/** Joins pieces into plain text, for a place that cannot hold marks. */
export function flatten(pieces: Piece[]): string {
  return pieces.map((piece) => (piece.marked ? `⟦${piece.text}⟧` : piece.text)).join('');
}

/** Rewrites the invisible characters in JSON text as escapes, which mean the same and can be seen in a text field. */
export function escapeUnseen(json: string): string {
  return json.replace(new RegExp(unseen, 'gv'), (char) =>
    char.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
  );
}
