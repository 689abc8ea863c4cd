import { Injectable, signal } from '@angular/core';

/** Holds a short confirmation of something that the server has accepted. */
@Injectable({ providedIn: 'root' })
export class Toast {
  readonly text = signal('');

  private timer?: number;

  show(text: string): void {
    clearTimeout(this.timer);
    this.text.set(text);
    this.timer = setTimeout(() => {
      this.text.set('');
    }, 4000);
  }
}
