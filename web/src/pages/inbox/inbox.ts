import { Component, computed, effect, inject, input, linkedSignal, signal, untracked } from '@angular/core';
import { Router, RouterLink } from '@angular/router';
import { Api } from '../../api/client';
import { Live } from '../../api/live';
import { query } from '../../api/query';
import { shortcut } from '../../call/arming';
import { Badge } from '../../call/badge';
import { Request, versionOf } from '../../call/request';
import { ToolChange } from '../../call/tool-change';
import { type Call, gist, who } from '../../call/words';
import { count, words } from '../../ui/format';
import { Icon } from '../../ui/icon';
import { Empty, Problem } from '../../ui/note';
import { Pager, Pages } from '../../ui/pager';
import { Text } from '../../ui/text';
import { Ago } from '../../ui/time';

type Tab = 'pending' | 'blocked' | 'unknown';

/** Starts the id of a changed tool, which shares the inbox with calls. */
const toolPrefix = 'tool:';

/**
 * The calls that need a person. The open one is named in the address, so that new arrivals never
 * change what a key or a click decides.
 */
@Component({
  selector: 'cs-inbox',
  imports: [Ago, Badge, Empty, Icon, Pager, Problem, Request, RouterLink, Text, ToolChange],
  host: { class: 'page inbox', '[class.open]': 'id()', '(document:keydown)': 'press($event)' },
  templateUrl: './inbox.html',
})
export default class Inbox {
  readonly id = input<string>();

  private readonly api = inject(Api);
  private readonly router = inject(Router);
  private readonly live = inject(Live);
  /** What this person has decided, which a list fetched just before may still hold. */
  private readonly done = signal<string[]>([]);

  protected readonly open = query(this.id, async (id, signal) =>
    id && !id.startsWith(toolPrefix) ? this.api.get('/v1/calls/{id}', { path: { id }, signal }) : undefined,
  );
  /** The tab follows the open call, so that a link to a blocked call shows it among the blocked. */
  protected readonly tab = linkedSignal<string | undefined, Tab>({
    source: () => (this.id()?.startsWith(toolPrefix) ? 'unknown' : this.open.value()?.status),
    computation: (status, previous) =>
      status === 'pending' || status === 'blocked' || status === 'unknown' ? status : (previous?.value ?? 'pending'),
  });
  protected readonly pages = new Pages(this.tab);
  protected readonly list = query(
    () => ({ status: [this.tab()], cursor: this.pages.cursor(), limit: 25 }),
    (query, signal) => this.api.get('/v1/approvals', { query, signal }),
  );
  protected readonly changes = query(
    () => null,
    async () => (await this.api.get('/v1/tools')).tools.filter((tool) => tool.change),
    { restMs: 10_000 },
  );

  protected readonly tools = computed(() => (this.tab() === 'unknown' ? (this.changes.value() ?? []) : []));
  protected readonly openTools = computed(() => this.tools().filter((tool) => toolPrefix + tool.name === this.id()));
  protected readonly tabs = computed(() => {
    const n = this.live.waiting() ?? { pending: 0, blocked: 0, unknown: 0 };
    return [
      { tab: 'pending', name: 'Waiting', count: n.pending },
      { tab: 'blocked', name: 'Blocked', count: n.blocked },
      { tab: 'unknown', name: 'To settle', count: n.unknown + (this.changes.value()?.length ?? 0) },
    ] as const;
  });
  private readonly ids = computed(() => [
    ...this.tools()
      .filter((tool) => !this.done().includes(tool.digest ?? ''))
      .map((tool) => toolPrefix + tool.name),
    ...(this.list.value()?.approvals ?? [])
      .filter((call) => !this.done().includes(versionOf(call)))
      .map((call) => call.id),
  ]);

  protected readonly toolPrefix = toolPrefix;
  protected readonly count = count;
  protected readonly gist = gist;
  protected readonly versionOf = versionOf;
  protected readonly who = who;
  protected readonly words = words;

  constructor() {
    effect(() => {
      const first = this.ids()[0];
      if (first && !this.id() && sideBySide()) untracked(() => void this.show(first));
    });
  }

  protected async choose(tab: Tab): Promise<void> {
    if (tab === this.tab()) return;
    this.tab.set(tab);
    await this.show(undefined);
  }

  protected press(event: KeyboardEvent): void {
    const step = { j: 1, k: -1 }[shortcut(event)];
    const next = step && this.ids()[this.ids().indexOf(this.id() ?? '') + step];
    if (next) void this.show(next);
  }

  protected readonly moveOn = (call: Call): void => {
    this.done.update((done) => [...done.slice(-100), versionOf(call)]);
    if (this.id() !== call.id) return;
    const others = this.ids().filter((id) => id !== call.id);
    // Ids sort by time, and the list has the newest first.
    const next = others.find((id) => id < call.id) ?? others.at(-1);
    void this.show(sideBySide() ? next : undefined);
  };

  protected accepted(): void {
    this.done.update((done) => [...done, ...this.openTools().map((tool) => tool.digest ?? '')]);
    this.changes.reload();
    void this.show(undefined);
  }

  private show(id: string | undefined): Promise<boolean> {
    return this.router.navigate(id ? ['/inbox', id] : ['/inbox'], { replaceUrl: true });
  }
}

/** Reports whether the list and the open call fit beside each other. The width is that of inbox.css. */
function sideBySide(): boolean {
  return matchMedia('(width >= 68rem)').matches;
}
