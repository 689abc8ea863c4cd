import { Component, computed, inject, input, signal } from '@angular/core';
import { Api, ApiError } from '../../api/client';
import { query } from '../../api/query';
import { Session } from '../../api/session';
import { Dialog, type Fields } from '../../ui/dialog';
import { Diff } from '../../ui/diff';
import { count, plural } from '../../ui/format';
import { Note, Problem } from '../../ui/note';
import { Text } from '../../ui/text';
import { Toast } from '../../ui/toast';

/** What a run has changed in its copy of the files, to apply or discard. It shows nothing for a run without one. */
@Component({
  selector: 'cs-workspace',
  imports: [Dialog, Diff, Note, Problem, Text],
  template: `
    <cs-problem [error]="workspace.error()" />
    @for (w of shown(); track w.digest) {
      <section class="card" aria-labelledby="workspace">
        <div class="head">
          <h2 id="workspace" class="grow">
            Workspace <span class="muted small">{{ plural(w.changes.length, 'change') }}</span>
          </h2>
          @if (session.has('approver')) {
            <button type="button" class="button small" (click)="discardDialog.open()">Discard</button>
            <button
              type="button"
              class="button small primary"
              [disabled]="!w.changes.length"
              (click)="applyDialog.open()"
            >
              Apply
            </button>
          }
        </div>
        <div class="body stack">
          @if (w.tainted) {
            <cs-note tone="warn">A tainted run wrote this, so read it as a stranger’s work.</cs-note>
          }
          @for (change of w.changes.slice(0, most()); track change.path) {
            <div class="stack tight">
              <div class="row">
                <span class="badge" [class]="actions[change.action].tone">{{ actions[change.action].name }}</span>
                <cs-text class="mono" name [value]="change.path" />
                @if (change.mode && change.mode !== 'file') {
                  <span class="badge warn">{{ change.mode }}</span>
                }
                @if (change.conflict) {
                  <span class="badge bad">Changed outside too</span>
                }
              </div>
              @if (change.patch) {
                <cs-diff [diff]="change.patch" />
              }
            </div>
          } @empty {
            <p class="muted">The run has changed no file.</p>
          }
          @if (w.changes.length > most()) {
            <button type="button" class="link" (click)="most.set(most() + 50)">
              Show more ({{ count(w.changes.length - most()) }} changes left)
            </button>
          }
          @if (w.skipped?.length) {
            <details>
              <summary>{{ plural(w.skipped?.length ?? 0, 'file') }} will not be applied</summary>
              @for (file of w.skipped?.slice(0, 200); track file.path) {
                <p class="small"><cs-text class="mono" name [value]="file.path" />: {{ file.reason }}</p>
              }
            </details>
          }
        </div>
      </section>
      <cs-dialog #applyDialog heading="Apply these changes?" confirm="Apply" [action]="apply(w.digest)">
        <p>This makes {{ plural(w.changes.length, 'change') }} to the real files, and removes the workspace.</p>
        @if (w.tainted) {
          <label class="choice">
            <input type="checkbox" name="trust" />
            <span>I have read them and vouch for them. Otherwise these files taint the runs that read them.</span>
          </label>
        }
      </cs-dialog>
      <cs-dialog #discardDialog heading="Discard these changes?" confirm="Discard" danger [action]="discard">
        <p>The workspace is removed, with all that the run wrote in it. The real files stay as they are.</p>
      </cs-dialog>
    }
  `,
})
export class Workspace {
  readonly run = input.required<string>();

  private readonly api = inject(Api);
  private readonly toast = inject(Toast);
  protected readonly session = inject(Session);
  protected readonly workspace = query(
    this.run,
    (id, signal) =>
      this.api.get('/v1/runs/{id}/workspace', { path: { id }, signal }).catch((error: unknown) => {
        if (error instanceof ApiError && error.status === 404) return undefined;
        throw error;
      }),
    { restMs: 10_000 },
  );
  /** A list, so that another digest makes new dialogs, and none stays open over a diff that has changed. */
  protected readonly shown = computed(() => [this.workspace.value()].filter((diff) => diff !== undefined));
  protected readonly most = signal(20);
  protected readonly actions = {
    add: { name: 'Added', tone: 'good' },
    edit: { name: 'Edited', tone: 'info' },
    delete: { name: 'Deleted', tone: 'bad' },
  };
  protected readonly count = count;
  protected readonly plural = plural;

  protected apply(digest: string) {
    return (fields: Fields) => {
      const body = { digest, trust: fields('trust') !== '' };
      return this.end('Applied.', this.api.post('/v1/runs/{id}/workspace/apply', { path: { id: this.run() }, body }));
    };
  }

  protected readonly discard = () =>
    this.end('Discarded.', this.api.post('/v1/runs/{id}/workspace/discard', { path: { id: this.run() } }));

  private async end(words: string, request: Promise<unknown>): Promise<void> {
    await request.finally(this.workspace.reload);
    this.toast.show(words);
  }
}
