import { Component, inject } from '@angular/core';
import { Api, type Schema } from '../api/client';
import { Live } from '../api/live';
import { query } from '../api/query';
import { Session } from '../api/session';
import { Dialog } from '../ui/dialog';
import { Note } from '../ui/note';
import { Text } from '../ui/text';
import { Ago } from '../ui/time';

/** Says on every page what a person must not overlook: a lost connection, observe mode, a stop switch. */
@Component({
  selector: 'cs-banners',
  imports: [Ago, Dialog, Note, Text],
  template: `
    @if (live.lost()) {
      <cs-note tone="warn" role="alert">
        <strong>Not connected.</strong> What you see may be out of date. Trying again.
      </cs-note>
    }
    @if (me.value()?.mode === 'observe') {
      <cs-note tone="warn">
        <strong>Observe mode.</strong> Rules, taint and budgets stop nothing, and nobody is asked. Remove
        <code>mode: observe</code> from the config to enforce them.
      </cs-note>
    }
    @if (me.value()?.config_error; as error) {
      <cs-note tone="warn">
        <strong>The config was not reloaded.</strong> The last good one is in force. <cs-text [value]="error" />
      </cs-note>
    }
    @for (stop of stops.value()?.stops; track stop.tenant) {
      <cs-note tone="bad">
        <strong>{{ stop.tenant ? 'Calls in ' + stop.tenant : 'All calls' }} are stopped.</strong>
        {{ stop.by }} turned the switch on <cs-ago [time]="stop.at ?? ''" />. <cs-text [value]="stop.reason" />
        @if (session.has('admin')) {
          &ngsp;<button type="button" class="link" (click)="dialog.open()">Lift the stop</button>
        }
        <cs-dialog #dialog heading="Lift the stop?" confirm="Lift the stop" [action]="lift(stop)">
          <p>New calls will be decided as usual. Calls that were denied meanwhile stay denied.</p>
        </cs-dialog>
      </cs-note>
    }
  `,
})
export class Banners {
  private readonly api = inject(Api);
  protected readonly live = inject(Live);
  protected readonly session = inject(Session);
  protected readonly me = query(
    () => null,
    () => this.api.get('/v1/me'),
    { restMs: 2500 },
  );
  protected readonly stops = query(
    () => null,
    () => this.api.get('/v1/stops'),
  );

  protected lift({ tenant }: Schema['CountersignStop']) {
    return async () => {
      await this.api.post('/v1/stops', { body: { on: false, tenant, all: !tenant } });
      this.stops.reload();
    };
  }
}
