// JSON.parse source text access (ES2026), which TypeScript's library lacks.

/** A JSON number kept as it was written. JSON.stringify writes it back unchanged. */
interface RawJSON {
  readonly rawJSON: string;
}

interface JSON {
  parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): unknown;
  rawJSON(text: string): RawJSON;
  isRawJSON(value: unknown): value is RawJSON;
}
