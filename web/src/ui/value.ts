import { Component, computed, input, linkedSignal } from '@angular/core';
import { isObject, pretty } from '../api/json';
import { count } from './format';
import { Text } from './text';

const deepest = 4;
const firstItems = 50;
const passesForLiteral = /^(?:true|false|null|\[\]|\{\}|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|\s[^]*|[^\n]*[ \t]|"[^]*"|)$/i;

/** Shows a JSON value whole: exact numbers, and strings that cannot be taken for another type. */
@Component({
  selector: 'cs-value',
  imports: [Text],
  template: `
    @switch (kind()) {
      @case ('object') {
        <dl class="fields">
          @for (entry of entries().slice(0, most()); track entry[0]) {
            <dt><cs-text name [value]="entry[0]" /></dt>
            <dd><cs-value [value]="entry[1]" [depth]="depth() + 1" /></dd>
          }
        </dl>
      }
      @case ('array') {
        <ul>
          @for (entry of entries().slice(0, most()); track entry[0]) {
            <li><cs-value [value]="entry[1]" [depth]="depth() + 1" /></li>
          }
        </ul>
      }
      @case ('string') {
        <cs-text [value]="text()" />
      }
      @default {
        <cs-text class="literal" [value]="text()" />
      }
    }
    @if (entries().length > most()) {
      <button type="button" class="link" (click)="most.set(entries().length)">
        Show {{ count(entries().length - most()) }} more
      </button>
    }
  `,
})
export class Value {
  readonly value = input.required<unknown>();
  readonly depth = input(0);

  protected readonly count = count;
  protected readonly entries = computed(() => {
    const value = this.value();
    return this.depth() < deepest && (isObject(value) || Array.isArray(value)) ? Object.entries<unknown>(value) : [];
  });
  protected readonly most = linkedSignal({ source: () => this.entries().length, computation: () => firstItems });
  protected readonly kind = computed(() => {
    if (this.entries().length) return Array.isArray(this.value()) ? 'array' : 'object';
    return typeof this.value() === 'string' ? 'string' : 'literal';
  });
  protected readonly text = computed(() => {
    const value = this.value();
    if (typeof value !== 'string') return pretty(value);
    return passesForLiteral.test(value) ? `"${value}"` : value;
  });
}
