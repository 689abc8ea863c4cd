import { Component, computed, inject, signal, viewChild } from '@angular/core';
import { Api, type Schema } from '../../api/client';
import { isObject, pretty } from '../../api/json';
import { Destinations } from '../../call/destinations';
import { type Call, sentence } from '../../call/words';
import { Dialog, type Fields } from '../../ui/dialog';
import { Note, type Tone } from '../../ui/note';
import { Text } from '../../ui/text';

const outcomes: Record<string, { tone: Tone; words: string }> = {
  '': { tone: 'good', words: 'It would run at once.' },
  pending: { tone: 'warn', words: 'A person would be asked.' },
  blocked: { tone: 'bad', words: 'It would be blocked.' },
  denied: { tone: 'bad', words: 'It would be denied.' },
  invalid: { tone: 'bad', words: 'It would be refused as invalid.' },
};

/** Returns a value with the members that a schema requires, to be filled in. */
function skeleton(schema: unknown): unknown {
  if (!isObject(schema)) return null;
  const { type, properties, required } = schema;
  if (Array.isArray(schema.enum)) return schema.enum[0];
  if (type === 'object' || isObject(properties)) {
    const names = Array.isArray(required) ? required.map(String) : [];
    return Object.fromEntries(names.map((name) => [name, skeleton(isObject(properties) ? properties[name] : null)]));
  }
  if (type === 'array') return [skeleton(schema.items)];
  if (type === 'boolean') return false;
  return type === 'number' || type === 'integer' ? 0 : '';
}

/** Asks the gate what it would do with a call. Nothing runs: whoever approves calls cannot make them. */
@Component({
  selector: 'cs-trial',
  imports: [Destinations, Dialog, Note, Text],
  template: `
    <cs-dialog [heading]="'Try ' + (tool()?.name ?? '')" confirm="Get the verdict" cancel="Close" stays [action]="ask">
      <p class="muted">See what the gate would decide. Nothing runs, and grants and previews play no part.</p>
      <label class="field">
        <span>Arguments, as JSON</span>
        <textarea
          name="json"
          class="mono"
          rows="6"
          required
          spellcheck="false"
          autocapitalize="off"
          [defaultValue]="start()"
        ></textarea>
      </label>
      <details>
        <summary>Its schema</summary>
        <pre><cs-text [value]="schema()" /></pre>
      </details>
      <div class="halves">
        <label class="field"><span>The user asked (optional)</span><input name="request" autocomplete="off" /></label>
        <label class="field"
          ><span>Agent (optional)</span><input name="caller" autocomplete="off" autocapitalize="off"
        /></label>
      </div>
      <label class="choice"><input type="checkbox" name="tainted" />The run has read untrusted content</label>
      <div role="status" class="stack tight">
        @if (answer(); as call) {
          <cs-note [tone]="outcomes[call.status]?.tone ?? 'quiet'">
            <strong>{{ outcomes[call.status]?.words }}</strong>&ngsp;<cs-text [value]="sentence(call.reason)" />
            @if (call.rule) {
              &ngsp;<span class="muted small"
                >Rule&nbsp;<code>{{ call.rule }}</code></span
              >
            }
          </cs-note>
          @if (call.destinations?.length) {
            <cs-destinations [destinations]="call.destinations ?? []" />
          }
        }
      </div>
    </cs-dialog>
  `,
})
export class Trial {
  private readonly api = inject(Api);
  private readonly dialog = viewChild.required(Dialog);
  protected readonly tool = signal<Schema['ToolInfo'] | undefined>(undefined);
  protected readonly answer = signal<Call | undefined>(undefined);
  protected readonly start = computed(() => pretty(skeleton(this.tool()?.inputSchema) ?? {}));
  protected readonly schema = computed(() => pretty(this.tool()?.inputSchema));
  protected readonly outcomes = outcomes;
  protected readonly sentence = sentence;

  open(tool: Schema['ToolInfo']): void {
    this.tool.set(tool);
    this.answer.set(undefined);
    this.dialog().open();
  }

  protected readonly ask = async (fields: Fields) => {
    this.answer.set(undefined);
    const body = {
      tool: this.tool()?.name ?? '',
      arguments_text: fields('json'),
      user_request: fields('request'),
      caller: fields('caller').trim(),
      tainted: fields('tainted') !== '',
    };
    this.answer.set(await this.api.post('/v1/explain', { body }));
  };
}
