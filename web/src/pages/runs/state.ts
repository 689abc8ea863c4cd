import { Component, input } from '@angular/core';
import type { Schema } from '../../api/client';

/** Names a run for a person. */
export function titleOf(run: Schema['Run']): string {
  return run.standing ? `Standing run of ${run.caller.name}` : run.title || run.id;
}

/** Shows whether a run is clean, tainted or stopped. */
@Component({
  selector: 'cs-run-state',
  host: { class: 'row' },
  template: `
    @if (run().stop) {
      <span class="badge bad">Stopped</span>
    }
    <span class="badge" [class]="run().taint ? 'warn' : 'good'">{{ run().taint ? 'Tainted' : 'Clean' }}</span>
    @if (run().private) {
      <span class="badge odd">Private data</span>
    }
  `,
})
export class RunState {
  readonly run = input.required<Schema['Run']>();
}
