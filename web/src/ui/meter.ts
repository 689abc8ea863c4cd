import { Component, computed, input } from '@angular/core';
import type { Tone } from './note';

/** Shows an amount as a share of a whole. Unless a tone is given, the bar warns as it fills. */
@Component({
  selector: 'cs-meter',
  template: `
    <div class="row small">
      <span class="grow">{{ label() }}</span>
      <span class="muted number"><ng-content /></span>
    </div>
    @if (of() > 0) {
      <div class="track" [class]="shade()"><div [style.width.%]="100 * share()"></div></div>
    }
  `,
})
export class Meter {
  readonly label = input.required<string>();
  readonly value = input.required<number>();
  readonly of = input.required<number>();
  readonly tone = input<Tone>();

  protected readonly share = computed(() => (this.value() ? Math.min(Math.max(this.value() / this.of(), 0.01), 1) : 0));
  protected readonly shade = computed(
    () => this.tone() ?? (this.share() >= 1 ? 'bad' : this.share() >= 0.8 ? 'warn' : 'info'),
  );
}
