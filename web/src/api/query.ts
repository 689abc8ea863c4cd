import { computed, effect, inject, type Signal, signal, untracked } from '@angular/core';
import { Live } from './live';

/** What the server last said to a question. */
export interface Query<T> {
  value: Signal<T | undefined>;
  error: Signal<Error | undefined>;
  reload: () => void;
}

/**
 * Keeps the answer to a question current. An answer is shown only under the question that it
 * answers, stays in place while it is fetched again, and a slow fetch is never overtaken by the next.
 * A costly question can rest for restMs between fetches.
 */
export function query<Q, T>(
  question: () => Q,
  load: (question: Q, signal: AbortSignal) => Promise<T>,
  { restMs = 0 } = {},
): Query<T> {
  const asked = computed(() => ({ question: question() }), {
    equal: (a, b) => JSON.stringify(a) === JSON.stringify(b),
  });
  const state = signal<{ to?: object; value?: T; error?: Error }>({});
  const version = inject(Live).version;
  const [seen, reloads] = [version(), signal(0)];
  let started = 0;
  let flight: { to: object; stop: AbortController; again: boolean } | undefined;

  async function fly(to: { question: Q }): Promise<void> {
    if (flight?.to === to) {
      flight.again = true;
      return;
    }
    flight?.stop.abort();
    const mine = (flight = { to, stop: new AbortController(), again: true as boolean });
    while (mine.again && flight === mine) {
      [mine.again, started] = [false, Date.now()];
      const outcome = await load(to.question, mine.stop.signal).then(
        (value) => ({ value }),
        (error: unknown) => ({ value: state().to === to ? state().value : undefined, error: error as Error }),
      );
      if (flight === mine) state.set({ to, ...outcome });
    }
    if (flight === mine) flight = undefined;
  }

  effect(() => {
    const to = asked();
    reloads();
    untracked(() => void fly(to));
  });
  effect(() => {
    if (version() !== seen && Date.now() - started >= restMs) untracked(() => void fly(asked()));
  });
  const current = computed(() => (state().to === asked() ? state() : {}));
  return {
    value: computed(() => current().value),
    error: computed(() => current().error),
    reload: () => {
      reloads.update((n) => n + 1);
    },
  };
}
