import { Component, computed, input, signal } from '@angular/core';
import { compact, count } from './format';
import type { Tone } from './note';

/** One quantity over time. */
export interface Series {
  name: string;
  tone: Tone;
  values: number[];
}

/** Returns a round number, with a round half, that is at least n. */
function ceiling(n: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return ([1, 2, 4, 6, 8, 10].find((step) => step * unit >= Math.max(n, 2)) ?? 10) * unit;
}

/** Draws stacked bars. Pointing at a bar puts its figures in the legend; screen readers get a table. */
@Component({
  selector: 'cs-chart',
  template: `
    @let at = pointed();
    <div class="legend row" aria-hidden="true">
      @for (one of series(); track one.name) {
        <span>
          <span class="dot" [class]="one.tone"></span>&nbsp; {{ one.name }}
          @if (at !== null) {
            <b>{{ format()(one.values[at] ?? 0) }}</b>
          }
        </span>
      }
      @if (at !== null) {
        <span>{{ labels()[at] }}</span>
      }
    </div>
    <div class="y" aria-hidden="true">
      @for (share of [1, 0.5, 0]; track share) {
        <span>{{ axis()(top() * share) }}</span>
      }
    </div>
    <svg aria-hidden="true" (mouseleave)="pointed.set(null)">
      @for (y of ['0', '50%', '100%']; track y) {
        <line x2="100%" [attr.y1]="y" [attr.y2]="y" />
      }
      @for (bar of bars(); track $index) {
        <svg [attr.x]="bar.x" [attr.width]="bar.width">
          @for (part of bar.parts; track $index) {
            <rect x="16%" width="68%" [class]="part.tone" [attr.y]="part.y" [attr.height]="part.height" />
          }
          <rect class="hover" width="100%" height="100%" (mouseenter)="pointed.set($index)" />
        </svg>
      }
    </svg>
    <div class="x" aria-hidden="true">
      <span>{{ labels()[0] }}</span>
      <span>{{ middle() }}</span>
      <span>{{ labels().at(-1) }}</span>
    </div>
    <div class="visually-hidden">
      <table>
        <tr>
          <th>Time</th>
          @for (one of series(); track one.name) {
            <th>{{ one.name }}</th>
          }
        </tr>
        @for (label of labels(); track $index; let i = $index) {
          <tr>
            <td>{{ label }}</td>
            @for (one of series(); track one.name) {
              <td>{{ format()(one.values[i] ?? 0) }}</td>
            }
          </tr>
        }
      </table>
    </div>
  `,
})
export class Chart {
  readonly labels = input.required<string[]>();
  readonly series = input.required<Series[]>();
  readonly format = input(count);
  readonly axis = input(compact);

  protected readonly pointed = signal<number | null>(null);
  protected readonly middle = computed(() => this.labels()[this.labels().length >> 1]);
  protected readonly top = computed(() =>
    ceiling(Math.max(...this.labels().map((_, i) => this.series().reduce((sum, s) => sum + (s.values[i] ?? 0), 0)))),
  );
  protected readonly bars = computed(() =>
    this.labels().map((_, i, all) => {
      let y = 100;
      const parts = this.series().map(({ tone, values }) => {
        // One blocked call among thousands must still be seen.
        const height = values[i] ? Math.max((100 * values[i]) / this.top(), 1) : 0;
        y -= height;
        return { tone, y: `${y}%`, height: `${height}%` };
      });
      return { x: `${(100 * i) / all.length}%`, width: `${100 / all.length}%`, parts };
    }),
  );
}
