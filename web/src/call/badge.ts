import { Component, computed, input } from '@angular/core';
import { look, type Vocabulary } from './words';

/** Shows a status, risk, origin or health. */
@Component({
  selector: 'cs-badge',
  host: { class: 'badge', '[class]': 'look().tone' },
  template: `{{ look().label }}`,
})
export class Badge {
  readonly of = input.required<Vocabulary>();
  readonly word = input.required<string>();

  protected readonly look = computed(() => look(this.of(), this.word()));
}
