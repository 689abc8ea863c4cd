import { Component, inject, input, output } from '@angular/core';
import { Api, type Schema } from '../api/client';
import { Diff } from '../ui/diff';
import { Note, Problem } from '../ui/note';
import { Task } from '../ui/task';
import { Text } from '../ui/text';
import { Toast } from '../ui/toast';
import { Arming } from './arming';

/** A tool that is held because its definition has changed. Make a new one for each digest. */
@Component({
  selector: 'cs-tool-change',
  imports: [Diff, Note, Problem, Text],
  host: { class: 'card request' },
  template: `
    <div class="body stack call">
      <header>
        <p class="small muted">
          The server <b>{{ tool().server }}</b> has changed its tool
        </p>
        <h2><cs-text name [value]="tool().name" /></h2>
      </header>
      <cs-note tone="odd">
        <strong>Agents cannot use it until you accept.</strong> The model reads a tool’s definition, so a changed one
        can carry instructions. To refuse, leave it held.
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
      this.toast.show('Accepted. Agents can use the tool again.');
      this.accepted.emit();
    });
  }
}
