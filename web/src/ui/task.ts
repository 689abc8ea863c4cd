import { signal } from '@angular/core';

/** Tracks work that a person started: one piece at a time, with its error kept for display. */
export class Task {
  readonly busy = signal(false);
  readonly error = signal<Error | undefined>(undefined);

  /** Does the work unless some is under way, and reports whether it succeeded. */
  async run(work: () => Promise<unknown>): Promise<boolean> {
    if (this.busy()) return false;
    this.busy.set(true);
    this.error.set(undefined);
    try {
      await work();
      return true;
    } catch (error) {
      this.error.set(error instanceof Error ? error : new Error(String(error)));
      return false;
    } finally {
      this.busy.set(false);
    }
  }
}
