import { Component, inject } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Api } from '../../api/client';
import { Live } from '../../api/live';
import { query } from '../../api/query';
import { Session } from '../../api/session';
import { who } from '../../call/words';
import { Dialog, type Fields } from '../../ui/dialog';
import { count } from '../../ui/format';
import { Icon } from '../../ui/icon';
import { Empty, Problem } from '../../ui/note';
import { Pager, Pages } from '../../ui/pager';
import { Text } from '../../ui/text';
import { Ago } from '../../ui/time';
import { RunState, titleOf } from './state';

/** The runs, the most recently active first, and an admin's stop switch. */
@Component({
  selector: 'cs-runs',
  imports: [Ago, Dialog, Empty, Icon, Pager, Problem, RouterLink, RunState, Text],
  host: { class: 'page' },
  template: `
    <header class="page-head">
      <div>
        <h1>Runs</h1>
        <p>Each run is one conversation, with its own taint and budgets.</p>
      </div>
      @if (session.has('admin')) {
        <button type="button" class="button wary" (click)="dialog.open()"><cs-icon name="stop" />Stop calls</button>
      }
    </header>
    <cs-problem [error]="runs.error()" />
    <section class="card" aria-label="Runs">
      @if (runs.value(); as page) {
        @if (page.runs.length) {
          <table class="folds">
            <thead>
              <tr>
                <th>Run</th>
                <th>State</th>
                <th>Caller</th>
                <th class="number">Calls</th>
                <th class="number">Active</th>
              </tr>
            </thead>
            <tbody>
              @for (run of page.runs; track run.id) {
                <tr>
                  <td class="wide">
                    <a class="clip" [routerLink]="['/runs', run.id]"><cs-text [value]="titleOf(run)" /></a>
                  </td>
                  <td><cs-run-state [run]="run" /></td>
                  <td class="muted">
                    {{ who(run.caller) }}{{ session.has('admin') ? ' · ' + run.caller.tenant : '' }}
                  </td>
                  <td class="number muted" [attr.data-unit]="run.used.calls === 1 ? 'call' : 'calls'">
                    {{ count(run.used.calls) }}
                  </td>
                  <td class="number muted"><cs-ago [time]="run.active" /></td>
                </tr>
              }
            </tbody>
          </table>
        } @else {
          <cs-empty icon="runs" heading="No runs yet">
            Connect an agent to the address that <code>countersign serve</code> printed, or start a
            <a routerLink="/chat">chat</a>.
          </cs-empty>
        }
        <cs-pager [pages]="pages" [next]="page.next" />
      } @else {
        <p class="loading">Loading…</p>
      }
    </section>
    <cs-dialog #dialog heading="Stop calls" confirm="Stop" danger [action]="stop">
      <p>New calls are denied, approved ones too, until an admin lifts the stop. Calls that have started carry on.</p>
      <label class="field">
        <span>Tenant</span>
        <input name="tenant" autocomplete="off" placeholder="Leave empty to stop every tenant" />
      </label>
      <label class="field"><span>Reason (optional)</span><input name="reason" autocomplete="off" /></label>
    </cs-dialog>
  `,
})
export default class Runs {
  private readonly api = inject(Api);
  private readonly live = inject(Live);
  protected readonly session = inject(Session);
  protected readonly pages = new Pages();
  protected readonly runs = query(this.pages.cursor, (cursor, signal) =>
    this.api.get('/v1/runs', { query: { cursor, limit: 50 }, signal }),
  );
  protected readonly count = count;
  protected readonly titleOf = titleOf;
  protected readonly who = who;

  protected readonly stop = async (fields: Fields) => {
    const tenant = fields('tenant').trim();
    await this.api.post('/v1/stops', { body: { on: true, tenant, all: !tenant, reason: fields('reason') } });
    this.live.refresh();
  };
}
