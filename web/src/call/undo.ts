import { Component, inject, input } from '@angular/core';
import { Api } from '../api/client';
import { Live } from '../api/live';
import { Session } from '../api/session';
import { Dialog } from '../ui/dialog';
import { Icon } from '../ui/icon';
import { Text } from '../ui/text';
import { Toast } from '../ui/toast';
import { type Call, gist } from './words';

/** Offers to take back a call, if it can be. */
@Component({
  selector: 'cs-undo',
  imports: [Dialog, Icon, Text],
  template: `
    @if (call().undoable && session.has('approver')) {
      <button type="button" class="button small" (click)="dialog.open()"><cs-icon name="undo" />Undo</button>
      <cs-dialog #dialog heading="Undo this call?" confirm="Undo" [action]="undo">
        <pre><cs-text [value]="call().tool + ' ' + gist(call())" /></pre>
        <p class="muted">The undo goes on record. It is refused if the target has changed since.</p>
      </cs-dialog>
    }
  `,
})
export class Undo {
  readonly call = input.required<Call>();

  private readonly api = inject(Api);
  private readonly live = inject(Live);
  private readonly toast = inject(Toast);
  protected readonly session = inject(Session);
  protected readonly gist = gist;

  protected readonly undo = async () => {
    const { status } = await this.api.post('/v1/calls/{id}/undo', { path: { id: this.call().id } });
    this.toast.show(status === 'ok' ? 'Undone.' : `The undo’s status is ${status}.`);
    this.live.refresh();
  };
}
