import { Component, inject, input, output } from '@angular/core';
import { Api, type Schema } from '../api/client';
import { Diff } from '../ui/diff';
import { Note, Problem } from '../ui/note';
import { Task } from '../ui/task';
import { Text } from '../ui/text';
import { Toast } from '../ui/toast';
import { Arming } from './arming';

/** A server’s tool or other text that is held because it is new or has changed. Make a new one for each digest. */
@Component({
  selector: 'cs-tool-change',
  imports: [Diff, Note, Problem, Text],
  host: { class: 'card request' },
  template: `
    <div class="body stack call">
      <header>
        <p class="small muted">
          The server <b>{{ tool().server }}</b> has added or changed
        </p>
        <h2><cs-text name [value]="tool().name" /></h2>
      </header>
      <cs-note tone="odd">
        <strong>It is held until you accept.</strong> The model reads this text, so it can carry instructions. To
        refuse, leave it held.
      </cs-note>
      <section>
        <h3>What changed</h3>
        <cs-diff [diff]="tool().change ?? ''" />
      </section>
    </div>
    <footer class="decide">
      <cs-problem [error]="task.error()" />
      <button type="button" class="button primary main" [disabled]="!arming.armed() || task.busy()" (click)="accept()">
        Accept the change
      </button>
    </footer>
  `,
})
export class ToolChange {
  readonly tool = input.required<Schema['ToolInfo']>();
  readonly accepted = output();

  private readonly api = inject(Api);
  private readonly toast = inject(Toast);
  protected readonly arming = new Arming();
  protected readonly task = new Task();

  protected accept(): void {
    const { name, digest = '' } = this.tool();
    void this.task.run(async () => {
      await this.api.post('/v1/tools/{name}/accept', { path: { name }, body: { digest } });
      this.toast.show('Accepted. It is no longer held.');
      this.accepted.emit();
    });
  }
}
