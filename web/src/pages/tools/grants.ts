import { Component, inject, signal } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Api } from '../../api/client';
import { query } from '../../api/query';
import { plural } from '../../ui/format';
import { Problem } from '../../ui/note';
import { Task } from '../../ui/task';
import { Text } from '../../ui/text';
import { TimeLeft } from '../../ui/time';
import { Toast } from '../../ui/toast';

/** The grants in force, each of which can be revoked. */
@Component({
  selector: 'cs-grants',
  imports: [Problem, RouterLink, Text, TimeLeft],
  template: `
    <section class="card" aria-labelledby="grants">
      <h2 id="grants" class="head">Grants</h2>
      <cs-problem [error]="task.error() ?? grants.error()" />
      @if (grants.value()?.grants; as all) {
        <ul class="rows">
          @for (grant of all.slice(0, most()); track grant.id) {
            <li>
              <div class="row">
                <b class="grow"><cs-text class="mono" name [value]="grant.tool" /></b>
                <button type="button" class="button small" [disabled]="task.busy()" (click)="revoke(grant.id ?? '')">
                  Revoke
                </button>
              </div>
              <p class="small">
                {{ grant.by }} allowed {{ grant.caller || 'any agent' }} {{ grant.user ? 'for ' + grant.user : '' }}
                @if (grant.run) {
                  in <a [routerLink]="['/runs', grant.run]">one run</a>
                } @else {
                  in any run
                }
                {{ grant.despite_taint ? '(also when tainted)' : '' }}
              </p>
              @if (grant.arguments_text && grant.arguments_text !== '{}') {
                <p class="small muted">
                  {{ grant.exact ? 'Exactly' : 'With' }}
                  <cs-text class="mono" [value]="grant.arguments_text" [limit]="200" />
                </p>
              }
              @if (grant.when) {
                <p class="small muted">When <cs-text class="mono" [value]="grant.when" [limit]="200" /></p>
              }
              <p class="small muted">
                {{ plural(grant.uses, 'use') }} and <cs-time-left [until]="grant.expires ?? ''" />
              </p>
            </li>
          } @empty {
            <li class="muted">None is in force. “Allow for a while” in the inbox issues one.</li>
          }
          @if (all.length > most()) {
            <li><button type="button" class="link" (click)="most.set(most() + 100)">Show more</button></li>
          }
        </ul>
      }
    </section>
  `,
})
export class Grants {
  private readonly api = inject(Api);
  private readonly toast = inject(Toast);
  protected readonly grants = query(
    () => null,
    () => this.api.get('/v1/grants'),
    { restMs: 5000 },
  );
  protected readonly most = signal(10);
  protected readonly task = new Task();
  protected readonly plural = plural;

  protected revoke(id: string): void {
    void this.task.run(async () => {
      await this.api.call('delete', '/v1/grants/{id}', { path: { id } });
      this.toast.show('Revoked.');
      this.grants.reload();
    });
  }
}
