import { Component, computed, inject } from '@angular/core';
import { RouterLink, RouterLinkActive, RouterOutlet } from '@angular/router';
import { Live } from '../api/live';
import { Session } from '../api/session';
import { compact } from '../ui/format';
import { Icon, type IconName } from '../ui/icon';
import { Problem } from '../ui/note';
import { Task } from '../ui/task';
import { Toast } from '../ui/toast';
import { Banners } from './banners';
import { SignIn } from './sign-in';

/** The frame around every page. */
@Component({
  selector: 'cs-app',
  imports: [Banners, Icon, Problem, RouterLink, RouterLinkActive, RouterOutlet, SignIn],
  template: `
    @if (session.caller(); as caller) {
      <div class="shell">
        <header class="side">
          <button type="button" class="button skip" (click)="main.focus()">Skip to the page</button>
          <a class="brand" routerLink="/inbox"><img src="icon.svg" alt="" width="26" height="26" />Countersign</a>
          <nav aria-label="Pages">
            @for (page of pages; track page.path) {
              <a [routerLink]="page.path" routerLinkActive ariaCurrentWhenActive="page">
                <cs-icon [name]="page.icon" />{{ page.name }}
                @if ($first && waiting()) {
                  <span class="count">{{ compact(waiting()) }}</span>
                }
              </a>
            }
          </nav>
          <div class="who">
            <span class="avatar" aria-hidden="true">{{ caller.name[0] }}</span>
            <div class="grow small">
              <b class="clip">{{ caller.name }}</b>
              <span class="clip muted">{{ session.has('admin') ? 'All tenants' : caller.tenant }}</span>
            </div>
            <button type="button" class="button plain small" title="Sign out" aria-label="Sign out" (click)="signOut()">
              <cs-icon name="out" />
            </button>
          </div>
        </header>
        <main #main tabindex="-1">
          <cs-problem [error]="leaving.error()" />
          <cs-banners />
          <router-outlet />
        </main>
      </div>
    } @else if (session.caller() === null) {
      <cs-sign-in />
    }
    <div role="status">
      @if (toast.text()) {
        <div class="toast">{{ toast.text() }}</div>
      }
    </div>
  `,
})
export class App {
  protected readonly session = inject(Session);
  private readonly live = inject(Live);
  protected readonly toast = inject(Toast);
  protected readonly leaving = new Task();
  protected readonly compact = compact;
  protected readonly pages: { name: string; path: string; icon: IconName }[] = [
    { name: 'Inbox', path: '/inbox', icon: 'inbox' },
    { name: 'Chat', path: '/chat', icon: 'chat' },
    { name: 'Runs', path: '/runs', icon: 'runs' },
    { name: 'Dashboard', path: '/dashboard', icon: 'chart' },
    { name: 'Audit', path: '/audit', icon: 'audit' },
    { name: 'Tools', path: '/tools', icon: 'tools' },
  ];
  // Blocked calls are not counted: injected text must not be able to summon a person.
  protected readonly waiting = computed(
    () => (this.live.waiting()?.pending ?? 0) + (this.live.waiting()?.unknown ?? 0),
  );

  protected signOut(): void {
    void this.leaving.run(() => this.session.signOut());
  }
}
