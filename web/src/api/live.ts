import { computed, effect, inject, Injectable, signal, untracked } from '@angular/core';
import { Api, events, type Schema } from './client';
import { Session } from './session';

const beatMs = 3000;
/** The server ends a stream sooner than this, so one that lasts is a dead connection. */
const longestMs = 40_000;

/** Follows the inbox as the server reports it, and tells pages when to look again. */
@Injectable({ providedIn: 'root' })
export class Live {
  private readonly api = inject(Api);
  private readonly visible = signal(!document.hidden);
  private readonly changes = signal(0);

  readonly waiting = signal<Schema['InboxEvent'] | undefined>(undefined);
  readonly lost = signal(false);
  /** Changes when the inbox has, after each action, and every few seconds while the page is in view. */
  readonly version = this.changes.asReadonly();

  constructor() {
    const session = inject(Session);
    const signedIn = computed(() => Boolean(session.caller()));
    document.addEventListener('visibilitychange', () => {
      this.visible.set(!document.hidden);
    });
    setInterval(() => {
      if (this.visible()) this.refresh();
    }, beatMs);
    effect((onCleanup) => {
      const [stop, visible] = [new AbortController(), this.visible()];
      if (signedIn()) untracked(() => void this.follow(stop.signal, visible));
      onCleanup(() => {
        stop.abort();
      });
    });
  }

  refresh(): void {
    this.changes.update((n) => n + 1);
  }

  /** A hidden tab only looks in now and then, since a browser has six connections for all of a site's tabs. */
  private async follow(stop: AbortSignal, stay: boolean): Promise<void> {
    const stopped = () => stop.aborted;
    for (let failures = 0; !stopped();) {
      const hangUp = new AbortController();
      const end = () => {
        hangUp.abort();
      };
      const [opened, watchdog] = [Date.now(), setTimeout(end, longestMs)];
      stop.addEventListener('abort', end, { signal: hangUp.signal });
      try {
        for await (const event of events(await this.api.open('get', '/v1/events', { signal: hangUp.signal }))) {
          failures = 0;
          this.lost.set(false);
          this.waiting.set(event as Schema['InboxEvent']);
          if (!stay) break;
          this.refresh();
        }
      } catch {
        if (!stopped()) this.lost.set(++failures > 1);
      }
      clearTimeout(watchdog);
      end();
      const pause = stay ? Math.min(500 * 2 ** failures, 5000) : 20_000;
      await new Promise((resolve) => setTimeout(resolve, opened + pause - Date.now()));
    }
  }
}
