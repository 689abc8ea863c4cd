import { DestroyRef, inject, signal } from '@angular/core';

const settleMs = 700;

/**
 * Says whether what a component shows has been in view long enough to be approved, so that a click or
 * key meant for something else approves nothing. Create it with the component.
 */
export class Arming {
  readonly armed = signal(false);

  private timer?: number;

  constructor() {
    const gone = new AbortController();
    const restart = () => {
      this.restart();
    };
    document.addEventListener('visibilitychange', restart, { signal: gone.signal });
    inject(DestroyRef).onDestroy(() => {
      gone.abort();
    });
    restart();
  }

  restart(): void {
    clearTimeout(this.timer);
    this.armed.set(false);
    this.timer = setTimeout(() => {
      this.armed.set(!document.hidden);
    }, settleMs);
  }
}

/** Returns the key of a shortcut, or nothing if the person is typing, in a dialog or holding a modifier. */
export function shortcut(event: KeyboardEvent): string {
  const typing = event.target instanceof Element && event.target.closest('input, textarea, select');
  const taken = typing ?? document.querySelector('dialog[open]');
  return taken || event.ctrlKey || event.metaKey || event.altKey ? '' : event.key;
}
