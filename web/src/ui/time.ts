import { Component, computed, inject, Injectable, input, signal } from '@angular/core';
import { moment, span } from './format';

/** Tells the server's time, each second, so that a wrong clock on a phone does not misstate the time left. */
@Injectable({ providedIn: 'root' })
export class Clock {
  private readonly local = signal(Date.now());
  private readonly skew = signal(0);
  readonly now = computed(() => this.local() + this.skew());

  constructor() {
    setInterval(() => {
      this.local.set(Date.now());
    }, 1000);
  }

  /** Takes a response's Date header, which is exact only to a second or so. */
  set(date: string | null): void {
    const skew = Date.parse(date ?? '') - Date.now();
    if (Math.abs(skew - this.skew()) > 3000) this.skew.set(skew);
  }
}

/** Shows how long ago a moment was. */
@Component({
  selector: 'cs-ago',
  template: `<time class="nowrap" [dateTime]="time()" [title]="exact()">{{ text() }}</time>`,
})
export class Ago {
  readonly time = input.required<string>();

  private readonly clock = inject(Clock);
  protected readonly exact = computed(() => moment(this.time()));
  protected readonly text = computed(() => {
    const ms = this.clock.now() - Date.parse(this.time());
    return ms < 60_000 ? 'just now' : `${span(ms)} ago`;
  });
}

/** Shows the time left until a deadline, in red for its last five minutes. */
@Component({
  selector: 'cs-time-left',
  template: `<time class="nowrap bad" [class.toned]="left() < 300_000" [dateTime]="until()" [title]="exact()">{{
    left() > 0 ? span(left()) + ' left' : 'expired'
  }}</time>`,
})
export class TimeLeft {
  readonly until = input.required<string>();

  private readonly clock = inject(Clock);
  protected readonly span = span;
  protected readonly exact = computed(() => moment(this.until()));
  protected readonly left = computed(() => Date.parse(this.until()) - this.clock.now());
}
