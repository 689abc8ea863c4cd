import { Component, computed, inject, signal } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Api, type Schema } from '../../api/client';
import { query } from '../../api/query';
import { Chart, type Series } from '../../ui/chart';
import { compact, count, plural, span } from '../../ui/format';
import { Meter } from '../../ui/meter';
import { Empty, Problem } from '../../ui/note';
import { Text } from '../../ui/text';
import { Clock } from '../../ui/time';
import { day, label, periods, starts, sums } from './periods';

type Figures = Schema['Figures'];

const calls = (f: Figures) => f.allowed + f.asked + f.blocked + f.denied;
const decided = (f: Figures) => f.approved + f.declined;

/** What the gate decided over a period, what it cost, and which rules ask in vain. */
@Component({
  selector: 'cs-dashboard',
  imports: [Chart, Empty, Meter, Problem, RouterLink, Text],
  host: { class: 'page' },
  templateUrl: './dashboard.html',
})
export default class Dashboard {
  private readonly api = inject(Api);
  private readonly clock = inject(Clock);

  protected readonly periods = periods;
  protected readonly period = signal(day);
  private readonly bars = computed(() => starts(this.period(), this.clock.now()), {
    equal: (a, b) => String(a) === String(b),
  });
  private readonly since = computed(() => ({ since: this.bars()[0]?.toISOString() ?? '' }));
  protected readonly figures = query(this.since, (query, signal) => this.api.get('/v1/dashboard', { query, signal }), {
    restMs: 10_000,
  });
  protected readonly retro = query(
    this.since,
    (query, signal) => this.api.get('/v1/dashboard/retro', { query, signal }),
    { restMs: 60_000 },
  );

  protected readonly labels = computed(() => this.bars().map((start) => label(this.period(), start)));
  protected readonly verdicts = computed((): Series[] => [
    { name: 'Allowed', tone: 'good', values: this.perBar((f) => f.allowed) },
    { name: 'Asked', tone: 'warn', values: this.perBar((f) => f.asked) },
    { name: 'Blocked', tone: 'bad', values: this.perBar((f) => f.blocked) },
    { name: 'Denied', tone: 'quiet', values: this.perBar((f) => f.denied) },
  ]);
  protected readonly waits = computed(() => {
    const decisions = this.perBar(decided);
    const means = this.perBar((f) => f.waited_ms).map((ms, i) => ms / Math.max(decisions[i] ?? 1, 1));
    const longest = Math.max(...means);
    const [ms, unit] =
      longest > 7_200_000 ? [3_600_000, 'hours'] : longest > 120_000 ? [60_000, 'minutes'] : [1000, 'seconds'];
    const series: Series[] = [
      { name: `Average wait, in ${unit}`, tone: 'info', values: means.map((mean) => mean / ms) },
    ];
    return series;
  });
  protected readonly tiles = computed(() => {
    const f = this.figures.value()?.total;
    if (!f) return [];
    const share = calls(f) ? `${Math.floor((100 * f.allowed) / calls(f))}% ran with nobody asked` : 'None yet';
    return [
      {
        name: 'Calls',
        value: count(calls(f)),
        detail: f.observed ? `${count(f.observed)} let through by observe mode` : share,
      },
      { name: 'Asked', value: count(f.asked), detail: `${count(f.approved)} approved, ${count(f.declined)} declined` },
      {
        name: 'Stopped',
        value: count(f.blocked + f.denied),
        detail: `${count(f.blocked)} blocked, ${count(f.denied)} denied`,
      },
      {
        name: 'Average wait',
        value: decided(f) ? span(f.waited_ms / decided(f)) : '–',
        detail: `${plural(f.expired, 'call')} expired`,
      },
    ];
  });
  protected readonly rules = computed(() =>
    (this.figures.value()?.rules ?? []).map((rule) => ({
      ...rule,
      stopped: Math.max(rule.asked + rule.blocked + rule.denied + rule.observed, decided(rule)),
      suggestion: this.retro.value()?.suggestions.find((s) => s.rule === rule.rule && s.tool === rule.tool),
    })),
  );

  protected readonly calls = calls;
  protected readonly compact = compact;
  protected readonly count = count;
  protected readonly decided = decided;
  protected readonly plural = plural;

  protected amount(millionths: number): string {
    const digits = millionths > 0 && millionths < 10_000 ? 6 : 2;
    return (millionths / 1e6).toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits: digits });
  }

  private perBar(figure: (of: Figures) => number): number[] {
    return sums(this.bars(), this.figures.value()?.hours ?? [], figure);
  }
}
