import { effect, inject, Injectable, signal } from '@angular/core';
import { type RouterStateSnapshot, TitleStrategy } from '@angular/router';
import { Live } from '../api/live';

/** Names the tab after its page, with the number of calls that wait. */
@Injectable()
export class Titles extends TitleStrategy {
  private readonly page = signal('');

  constructor() {
    super();
    const live = inject(Live);
    effect(() => {
      const pending = live.waiting()?.pending;
      document.title = `${pending ? `(${pending}) ` : ''}${this.page()}Countersign`;
    });
  }

  override updateTitle(snapshot: RouterStateSnapshot): void {
    this.page.set(`${this.buildTitle(snapshot) ?? ''} · `);
  }
}
