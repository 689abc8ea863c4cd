import { Component, computed, inject, signal, viewChild } from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { ActivatedRoute, Router, RouterLink } from '@angular/router';
import { Api, type Schema } from '../api/client';
import { parseExact } from '../api/json';
import { query } from '../api/query';
import { Badge } from '../call/badge';
import { gist } from '../call/words';
import { Dialog, fieldsOf } from '../ui/dialog';
import { count, moment, plural, words } from '../ui/format';
import { Icon } from '../ui/icon';
import { Empty, Note, Problem } from '../ui/note';
import { Pager, Pages } from '../ui/pager';
import { Task } from '../ui/task';
import { Text } from '../ui/text';
import { Value } from '../ui/value';

type Entry = Schema['AuditRecord'];

/** The filters that have a field of their own, and those that only links set. */
const typed = ['text', 'status', 'caller', 'tool', 'from', 'to'] as const;
const linked = ['call', 'run', 'rule'] as const;
const pageSize = 50;
/** How many stretches of the log one page searches before it asks the person whether to go on. */
const mostStretches = 25;

/** The log: searched, exported and checked against its chain. The filter is in the address. */
@Component({
  selector: 'cs-audit',
  imports: [Badge, Dialog, Empty, Icon, Note, Pager, Problem, RouterLink, Text, Value],
  host: { class: 'page' },
  templateUrl: './audit.html',
})
export default class Audit {
  private readonly api = inject(Api);
  private readonly router = inject(Router);
  private readonly dialog = viewChild.required(Dialog);

  protected readonly params = toSignal(inject(ActivatedRoute).queryParamMap, { requireSync: true });
  private readonly filter = computed(() => {
    const get = (name: string) => this.params().get(name) ?? undefined;
    const time = (name: string, clock: string) => new Date(`${get(name) ?? ''}T${clock}`).toJSON() as string | null;
    return {
      ...{ text: get('text'), status: get('status'), caller: get('caller'), tool: get('tool') },
      ...{ call: get('call'), run: get('run'), rule: get('rule') },
      since: time('from', '00:00') ?? undefined,
      until: time('to', '23:59:59.999') ?? undefined,
    };
  });
  protected readonly chips = computed(() => linked.filter((name) => this.params().has(name)));
  protected readonly pages = new Pages(this.filter);
  /** One call or run is read from its start, which the server finds at once however long the log is. */
  private readonly order = computed<'oldest' | 'newest'>(() =>
    this.params().has('call') || this.params().has('run') ? 'oldest' : 'newest',
  );
  protected readonly log = query(
    () => ({ ...this.filter(), order: this.order(), cursor: this.pages.cursor(), limit: pageSize }),
    async (query, signal) => {
      let page = await this.api.get('/v1/audit', { query, signal });
      for (let n = 1; !page.records.length && page.next && n < mostStretches; n++) {
        page = await this.api.get('/v1/audit', { query: { ...query, cursor: page.next }, signal });
      }
      return page;
    },
    // Rows that moved while being read would be of no use.
    { restMs: Infinity },
  );
  protected readonly shown = signal<Entry | undefined>(undefined);
  protected readonly fields = computed(() => parseExact(this.shown()?.text ?? 'null'));
  protected readonly verification = signal<Schema['Verification'] | undefined>(undefined);
  protected readonly verifying = new Task();
  protected readonly exporting = new Task();

  protected readonly statuses = [
    'ok',
    'pending',
    'blocked',
    'denied',
    'declined',
    'expired',
    'error',
    'invalid',
    'unknown',
  ];
  protected readonly count = count;
  protected readonly moment = moment;
  protected readonly plural = plural;
  protected readonly words = words;

  protected search(event: Event): void {
    const fields = fieldsOf(event);
    this.narrow(Object.fromEntries(typed.map((name) => [name, fields(name).trim() || null])));
    if (event.type === 'submit') this.log.reload();
  }

  protected summary(record: Entry): string {
    if (record.tokens) return plural(record.tokens, 'token');
    return gist(record) || (record.arguments_cut?.excerpt ?? record.reason ?? '').slice(0, 160);
  }

  protected drop(name: string): void {
    this.narrow({ [name]: null });
  }

  protected show(record: Entry): void {
    this.shown.set(record);
    this.dialog().open();
  }

  protected verify(): void {
    this.verification.set(undefined);
    void this.verifying.run(async () => {
      this.verification.set(await this.api.get('/v1/audit/verify'));
    });
  }

  protected download(): void {
    void this.exporting.run(async () => {
      const file = await (await this.api.open('get', '/v1/audit/export', { query: this.filter() })).blob();
      const link = Object.assign(document.createElement('a'), {
        href: URL.createObjectURL(file),
        download: 'countersign-audit.jsonl',
      });
      link.click();
      setTimeout(() => {
        URL.revokeObjectURL(link.href);
      }, 60_000);
    });
  }

  private narrow(queryParams: Record<string, string | null>): void {
    void this.router.navigate([], { queryParams, queryParamsHandling: 'merge' });
  }
}
