import { Component, computed, input } from '@angular/core';
import { RouterLink } from '@angular/router';
import type { Schema } from '../api/client';
import { Text } from '../ui/text';
import { Badge } from './badge';
import { look } from './words';

/** Shows where a call sends data or money, and where each address came from, the doubtful ones first. */
@Component({
  selector: 'cs-destinations',
  imports: [Badge, RouterLink, Text],
  template: `
    <ul class="destinations boxed">
      @for (destination of sorted(); track $index) {
        <li>
          <div class="row">
            <cs-text class="mono muted" name [value]="destination.argument" />
            <cs-text class="address" name [value]="destination.value" />
            <cs-badge of="origin" [word]="destination.origin" />
          </div>
          @if (destination.excerpt && !vouched(destination)) {
            <figure>
              <blockquote><cs-text [value]="destination.excerpt" /></blockquote>
              <figcaption class="muted small">
                A stranger may have written this. It was in
                @if (destination.call) {
                  <a [routerLink]="['/calls', destination.call]">the result of {{ destination.tool }}</a
                  >.
                } @else {
                  content that came from {{ destination.tool || 'outside' }}.
                }
              </figcaption>
            </figure>
          }
        </li>
      }
    </ul>
  `,
})
export class Destinations {
  readonly destinations = input.required<Schema['Destination'][]>();

  protected readonly sorted = computed(() =>
    this.destinations().toSorted((a, b) => Number(this.vouched(a)) - Number(this.vouched(b))),
  );

  protected vouched({ origin }: Schema['Destination']): boolean {
    return look('origin', origin).tone === 'good';
  }
}
