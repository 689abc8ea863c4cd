import { Component, computed, input, signal } from '@angular/core';
import { RouterLink } from '@angular/router';
import { pretty } from '../api/json';
import { Diff } from '../ui/diff';
import { moment, words } from '../ui/format';
import { Icon } from '../ui/icon';
import { Text } from '../ui/text';
import { TimeLeft } from '../ui/time';
import { Value } from '../ui/value';
import { Badge } from './badge';
import { Destinations } from './destinations';
import { Standing } from './standing';
import { type Call, decidable, who } from './words';

/** Shows all of a call, in the order in which an approver needs it. */
@Component({
  selector: 'cs-call',
  imports: [Badge, Destinations, Diff, Icon, RouterLink, Standing, Text, TimeLeft, Value],
  host: { class: 'stack call' },
  template: `
    @let c = call();
    <header>
      <div class="row small muted">
        <span class="grow"
          ><b>{{ who(c.caller) }}</b> {{ decidable(c) ? 'wants to' : 'asked to' }}</span
        >
        @if (decidable(c) && c.expires) {
          <cs-icon name="clock" /><cs-time-left [until]="c.expires" />
        }
      </div>
      <div class="row">
        <h2><cs-text name [value]="words(c.tool)" /></h2>
        @if (c.status !== 'pending') {
          <cs-badge of="status" [word]="c.withdrawable ? 'approved' : c.status" />
        }
        @if (c.risk) {
          <cs-badge of="risk" [word]="c.risk" />
        }
      </div>
    </header>
    <cs-standing [call]="c" />
    @if (c.destinations?.length) {
      <section>
        <h3>Where it goes</h3>
        <cs-destinations [destinations]="c.destinations ?? []" />
      </section>
    }
    @if (c.preview) {
      <section>
        <h3>{{ decidable(c) ? 'What will change' : 'Preview' }}</h3>
        @if (isDiff()) {
          <cs-diff [diff]="c.preview" />
        } @else {
          <pre><cs-text [value]="c.preview" /></pre>
        }
      </section>
    }
    <section>
      <div class="row">
        <h3 class="grow">Arguments</h3>
        @if (c.arguments_text) {
          <button type="button" class="link" (click)="raw.set(!raw())">{{ raw() ? 'As fields' : 'As JSON' }}</button>
        }
      </div>
      @if (!c.arguments_text) {
        <p class="muted">They were not kept. The audit log has what is known of them.</p>
      } @else if (raw()) {
        <pre><cs-text [value]="json()" [limit]="20000" /></pre>
      } @else {
        <cs-value class="boxed" [value]="c.arguments" />
      }
    </section>
    @if (c.result_text) {
      <section>
        <h3>Result</h3>
        <pre><cs-text [value]="c.result_text" /></pre>
      </section>
    }
    <dl class="fields small context">
      @if (c.user_request) {
        <dt>First request</dt>
        <dd><cs-text [value]="c.user_request" /></dd>
      }
      @if (c.taint; as taint) {
        <dt>Tainted by</dt>
        <dd>
          @if (taint.call) {
            <a [routerLink]="['/calls', taint.call]"><cs-text [value]="taint.name" /></a>
          } @else {
            <cs-text [value]="taint.name" />
          }
        </dd>
      }
      @if (c.parent) {
        <dt>{{ words(c.kind ?? '') }} for</dt>
        <dd>
          <a [routerLink]="['/calls', c.parent]">{{ c.parent }}</a>
        </dd>
      }
      <dt>Tool</dt>
      <dd><cs-text class="mono" name [value]="c.tool" /> {{ c.server ? 'on ' + c.server : '' }}</dd>
      <dt>Asked</dt>
      <dd>
        {{ moment(c.created) }} in {{ c.caller.tenant }} · <a [routerLink]="['/runs', c.run]">Run</a> ·
        <a routerLink="/audit" [queryParams]="{ call: c.id }">Audit</a>
      </dd>
    </dl>
  `,
})
export class CallView {
  readonly call = input.required<Call>();

  protected readonly decidable = decidable;
  protected readonly moment = moment;
  protected readonly who = who;
  protected readonly words = words;
  protected readonly raw = signal(false);
  protected readonly json = computed(() => pretty(this.call().arguments));
  protected readonly isDiff = computed(() => /^@@ -\d/m.test(this.call().preview ?? ''));
}
