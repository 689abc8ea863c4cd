import { inject, provideAppInitializer } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { provideRouter, TitleStrategy, withComponentInputBinding, withInMemoryScrolling } from '@angular/router';
import { Session } from './api/session';
import { App } from './shell/app';
import { routes } from './shell/routes';
import { Titles } from './shell/titles';

// A sign-in link carries its code in the fragment, which reaches no log, and which is kept out of the history.
const code = new URLSearchParams(location.hash.slice(1)).get('code');
if (code) history.replaceState(null, '', location.pathname);

if (typeof JSON.rawJSON === 'function') {
  void bootstrapApplication(App, {
    providers: [
      provideRouter(routes, withComponentInputBinding(), withInMemoryScrolling({ scrollPositionRestoration: 'top' })),
      { provide: TitleStrategy, useClass: Titles },
      provideAppInitializer(() => void inject(Session).start(code)),
    ],
  });
} else {
  document.body.textContent =
    'This browser would round the numbers in a request. Update it, or use a current Chrome, Firefox or Safari.';
}
