import { Component, computed, input } from '@angular/core';
import { Icon, type IconName } from './icon';
import { Text } from './text';

/** A colour with a meaning. */
export type Tone = 'quiet' | 'info' | 'good' | 'warn' | 'bad' | 'odd';

const icons: Record<Tone, IconName> = {
  quiet: 'info',
  info: 'info',
  good: 'done',
  warn: 'alert',
  bad: 'block',
  odd: 'unknown',
};

/** Sets a remark apart. */
@Component({
  selector: 'cs-note',
  imports: [Icon],
  host: { '[class]': 'tone()' },
  template: `<cs-icon [name]="icon()" />
    <div class="grow"><ng-content /></div>`,
})
export class Note {
  readonly tone = input.required<Tone>();

  protected readonly icon = computed(() => icons[this.tone()]);
}

/** Shows an error, if there is one. */
@Component({
  selector: 'cs-problem',
  imports: [Note, Text],
  template: `
    @if (error(); as error) {
      <cs-note tone="bad" role="alert"><cs-text [value]="error.message" /></cs-note>
    }
  `,
})
export class Problem {
  readonly error = input.required<Error | undefined>();
}

/** Says that a list is empty, and what would fill it. */
@Component({
  selector: 'cs-empty',
  imports: [Icon],
  template: `<cs-icon [name]="icon()" /><strong>{{ heading() }}</strong>
    <div><ng-content /></div>`,
})
export class Empty {
  readonly icon = input.required<IconName>();
  readonly heading = input.required<string>();
}
