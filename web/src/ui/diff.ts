import { Component, computed, input, linkedSignal } from '@angular/core';
import { diffLines } from './diff-lines';
import { count } from './format';
import { Text } from './text';

const firstLines = 120;
const moreLines = 2000;

/** Shows a unified diff. */
@Component({
  selector: 'cs-diff',
  imports: [Text],
  template: `
    @for (line of lines().slice(0, most()); track $index) {
      @let look = looks[line.kind];
      <div class="line" [class]="look.style">
        @if (look.sign) {
          <span class="at" aria-hidden="true">{{ line.number }}</span>
          <span class="sign">{{ look.sign }}</span>
        }
        <span class="code">
          <cs-text [value]="line.parts[0]" />
          @if (line.parts[1] || line.parts[2]) {
            <cs-text class="changed" [value]="line.parts[1]" />
            <cs-text [value]="line.parts[2]" />
          }
        </span>
      </div>
    }
    @if (rest(); as rest) {
      <button type="button" class="link" (click)="most.set(most() + moreLines)">Show more: {{ rest }}</button>
    }
  `,
})
export class Diff {
  readonly diff = input.required<string>();

  protected readonly looks = {
    add: { style: 'good', sign: '+' },
    remove: { style: 'bad', sign: '−' },
    same: { style: '', sign: ' ' },
    file: { style: 'file', sign: '' },
    gap: { style: 'gap', sign: '' },
  };
  protected readonly moreLines = moreLines;
  protected readonly lines = computed(() => diffLines(this.diff()));
  protected readonly most = linkedSignal({ source: this.diff, computation: () => firstLines });
  protected readonly rest = computed(() => {
    const rest = this.lines().slice(this.most());
    const of = (kind: string) => count(rest.filter((line) => line.kind === kind).length);
    return rest.length ? `${count(rest.length)} lines left, ${of('add')} added and ${of('remove')} removed` : '';
  });
}
