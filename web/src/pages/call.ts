import { Component, inject, input } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Api } from '../api/client';
import { query } from '../api/query';
import { Request, versionOf } from '../call/request';
import { Undo } from '../call/undo';
import { Icon } from '../ui/icon';
import { Problem } from '../ui/note';

/** One call, in any status. */
@Component({
  selector: 'cs-call-page',
  imports: [Icon, Problem, Request, RouterLink, Undo],
  host: { class: 'page narrow' },
  template: `
    <h1 class="visually-hidden">Call</h1>
    <cs-problem [error]="call.error()" />
    @if (call.value(); as shown) {
      <div class="row">
        <div class="grow">
          <a class="back" [routerLink]="['/runs', shown.run]"><cs-icon name="back" />Its run</a>
        </div>
        <cs-undo [call]="shown" />
      </div>
      @for (one of [shown]; track versionOf(one)) {
        <cs-request keys [call]="one" />
      }
    }
  `,
})
export default class CallPage {
  readonly id = input.required<string>();

  private readonly api = inject(Api);
  protected readonly versionOf = versionOf;
  protected readonly call = query(this.id, (id, signal) => this.api.get('/v1/calls/{id}', { path: { id }, signal }));
}
