import { Component, computed, inject, input } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Api } from '../../api/client';
import { Live } from '../../api/live';
import { query } from '../../api/query';
import { Badge } from '../../call/badge';
import { Undo } from '../../call/undo';
import { gist, look, pageOf, sentence, who } from '../../call/words';
import { Dialog, type Fields } from '../../ui/dialog';
import { count, day, moment, span, words } from '../../ui/format';
import { Icon } from '../../ui/icon';
import { Meter } from '../../ui/meter';
import { Empty, Note, Problem } from '../../ui/note';
import { Pager, Pages } from '../../ui/pager';
import { Text } from '../../ui/text';
import { Ago, Clock } from '../../ui/time';
import { RunState, titleOf } from './state';
import { Workspace } from './workspace';

/** One run: its calls, where taint came in, its budgets and its workspace. */
@Component({
  selector: 'cs-run',
  imports: [Ago, Badge, Dialog, Empty, Icon, Meter, Note, Pager, Problem, RouterLink, RunState, Text, Undo, Workspace],
  host: { class: 'page' },
  templateUrl: './run.html',
})
export default class RunPage {
  readonly id = input.required<string>();

  private readonly api = inject(Api);
  private readonly live = inject(Live);
  private readonly clock = inject(Clock);
  protected readonly pages = new Pages(this.id);
  protected readonly run = query(this.id, (id, signal) => this.api.get('/v1/runs/{id}', { path: { id }, signal }));
  protected readonly timeline = query(
    () => ({ path: { id: this.id() }, query: { cursor: this.pages.cursor(), limit: 50 } }),
    (request, signal) => this.api.get('/v1/runs/{id}/calls', { ...request, signal }),
  );
  protected readonly budgets = computed(() => {
    const run = this.run.value();
    if (!run) return [];
    const { used, limits } = run;
    const budgets = [
      { name: 'Calls', used: used.calls, limit: limits.calls, write: count },
      { name: 'External calls', used: used.external_calls, limit: limits.external_calls, write: count },
      { name: 'Model tokens', used: used.tokens, limit: limits.tokens, write: count },
    ];
    if (limits.seconds && !run.standing) {
      budgets.push({
        name: 'Time',
        used: this.clock.now() - Date.parse(run.created),
        limit: limits.seconds * 1000,
        write: span,
      });
    }
    return budgets;
  });

  protected readonly gist = gist;
  protected readonly look = look;
  protected readonly day = day;
  protected readonly moment = moment;
  protected readonly pageOf = pageOf;
  protected readonly sentence = sentence;
  protected readonly titleOf = titleOf;
  protected readonly who = who;
  protected readonly words = words;

  protected readonly stop = (fields: Fields) => this.setStop(true, fields('reason'));
  protected readonly lift = () => this.setStop(false);
  protected readonly reset = async () => {
    await this.api.post('/v1/runs/{id}/reset', { path: { id: this.id() } });
    this.live.refresh();
  };

  private async setStop(on: boolean, reason?: string): Promise<void> {
    await this.api.post('/v1/stops', { body: { on, run: this.id(), reason } });
    this.live.refresh();
  }
}
