import { Component, computed, input, linkedSignal, type WritableSignal } from '@angular/core';
import { Icon } from './icon';

/** Remembers the way through a paged list, and returns to its first page when the filter changes. */
export class Pages {
  private readonly trail: WritableSignal<string[]>;
  readonly cursor = computed(() => this.trail().at(-1));
  readonly number = computed(() => this.trail().length + 1);

  constructor(filter: () => unknown = () => null) {
    this.trail = linkedSignal({ source: filter, computation: (): string[] => [] });
  }

  forward(cursor: string): void {
    this.trail.update((trail) => (trail.at(-1) === cursor ? trail : [...trail, cursor]));
  }

  back(): void {
    this.trail.update((trail) => trail.slice(0, -1));
  }
}

/** Moves through a paged list. It shows nothing for a list of one page. */
@Component({
  selector: 'cs-pager',
  imports: [Icon],
  template: `
    @if (next() || pages().cursor()) {
      <button type="button" class="button plain small" [disabled]="!pages().cursor()" (click)="pages().back()">
        <cs-icon name="back" />Previous
      </button>
      <span class="muted small">Page {{ pages().number() }}</span>
      <button type="button" class="button plain small" [disabled]="!next()" (click)="pages().forward(next() ?? '')">
        Next<cs-icon name="next" />
      </button>
    }
  `,
})
export class Pager {
  readonly pages = input.required<Pages>();
  readonly next = input.required<string | undefined>();
}
