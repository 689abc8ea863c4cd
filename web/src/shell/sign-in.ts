import { Component, inject, signal } from '@angular/core';
import { Api, type Schema } from '../api/client';
import { Session } from '../api/session';
import { fieldsOf } from '../ui/dialog';
import { Problem } from '../ui/note';
import { Task } from '../ui/task';

/** Stands in for every page while nobody is signed in, so that a link still leads where it pointed. */
@Component({
  selector: 'cs-sign-in',
  imports: [Problem],
  template: `
    <main class="sign-in">
      <div class="brand"><img src="icon.svg" alt="" width="32" height="32" />Countersign</div>
      <form class="card stack" (submit)="submit($event)">
        <div class="stack tight">
          <h1>Sign in</h1>
          @if (!methods().sso_url) {
            <p class="muted">Open the link that <code>countersign serve</code> printed, or paste your token.</p>
          }
        </div>
        <cs-problem [error]="task.error() ?? session.error()" />
        @if (methods().sso_url; as url) {
          <a class="button primary" [href]="url + '?next=' + here">Continue with {{ methods().sso_title }}</a>
          <p class="muted">Or paste your token.</p>
        }
        <label class="field">
          <span>Approver token</span>
          <input name="token" type="password" required autocomplete="current-password" />
        </label>
        <button class="button" [class.primary]="!methods().sso_url" [disabled]="task.busy()">Sign in</button>
        <p class="muted small">For a new link, run <code class="nowrap">countersign console</code>.</p>
      </form>
    </main>
  `,
})
export class SignIn {
  protected readonly session = inject(Session);
  protected readonly task = new Task();
  protected readonly methods = signal<Schema['SignInMethods']>({});
  protected readonly here = encodeURIComponent(location.pathname);

  constructor() {
    inject(Api)
      .get('/v1/session/methods')
      .then((methods) => {
        this.methods.set(methods);
      })
      .catch((error: unknown) => {
        this.session.error.set(error as Error);
      });
  }

  protected submit(event: Event): void {
    const token = fieldsOf(event)('token').trim();
    void this.task.run(() => this.session.signIn({ token }));
  }
}
