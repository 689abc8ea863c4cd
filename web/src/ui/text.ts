import { booleanAttribute, Component, computed, input, linkedSignal } from '@angular/core';
import { count } from './format';
import { reveal, revealName } from './reveal';

/** Shows text from a model, tool or user: inert, with invisible characters marked, and cut only where it says so. */
@Component({
  selector: 'cs-text',
  // prettier-ignore
  template: `@for (piece of pieces(); track $index) {@if (piece.marked) {<mark [textContent]="piece.text"></mark>} @else {<span [textContent]="piece.text"></span>}}@if (hidden(); as more) {<button type="button" class="link" (click)="open.set(true)">Show {{ more }} more characters</button>}`,
})
export class Text {
  readonly value = input.required<string | undefined>();
  /** The value is an address or a name, where a look-alike letter matters. */
  readonly name = input(false, { transform: booleanAttribute });
  readonly limit = input(2000);

  protected readonly open = linkedSignal({ source: this.value, computation: () => false });
  private readonly shown = computed(() => {
    const value = this.value() ?? '';
    const whole = this.open() || value.length < this.limit() * 1.25;
    return whole ? value : value.slice(0, this.limit()).replace(/[\uD800-\uDBFF]$/, '');
  });
  protected readonly pieces = computed(() => (this.name() ? revealName : reveal)(this.shown()));
  protected readonly hidden = computed(() => {
    const left = (this.value() ?? '').length - this.shown().length;
    return left ? count(left) : '';
  });
}
