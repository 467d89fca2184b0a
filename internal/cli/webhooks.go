package cli

import (
	"cmp"
	"context"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

type webhooksCmd struct {
	globalTenant
	List         webhookListCmd    `cmd:"" default:"withargs" help:"List endpoints."`
	Create       webhookCreateCmd  `cmd:"" help:"Add an endpoint, and print its secret."`
	Show         webhookShowCmd    `cmd:"" help:"Show one."`
	Update       webhookUpdateCmd  `cmd:"" help:"Change its settings."`
	Test         webhookTestCmd    `cmd:"" help:"Send it a test event now."`
	Pause        webhookPauseCmd   `cmd:"" help:"Make its deliveries wait."`
	Resume       webhookResumeCmd  `cmd:"" help:"Make a paused or disabled one active."`
	Delete       webhookDeleteCmd  `cmd:"" help:"Delete it."`
	Restore      webhookRestoreCmd `cmd:"" help:"Undo a deletion, within 24 hours."`
	RotateSecret webhookRotateCmd  `cmd:"" help:"Give it a new secret."`
	Kit          webhookKitCmd     `cmd:"" help:"Show how to verify its deliveries."`
	Verify       webhookVerifyCmd  `cmd:"" help:"Have the server check a signature against its secrets."`
}

func (webhooksCmd) Help() string {
	return "With --all-workspaces these are the operator's endpoints, which get every workspace's events.\n\n" + examples(
		"hooklog webhooks create -w 42 https://example.com/hook --events 'link.*'",
		"hooklog webhooks test -w 42 1298", "hooklog webhooks list -w 42")
}

type webhookArg struct {
	Webhook domain.EndpointID `arg:"" help:"The endpoint's id."`
}

// ProvideWebhook is found by kong, which hands its result to Run.
func (a webhookArg) ProvideWebhook(s *session) (client.Webhook, error) {
	scope, err := s.scope()
	return scope.Webhook(a.Webhook), err
}

type webhookListCmd struct {
	Deleted bool `help:"List those that can still be restored."`
}

func (c webhookListCmd) Run(s *session, scope client.Scope) error {
	list := scope.Webhooks
	if c.Deleted {
		list = scope.DeletedWebhooks
	}
	hooks, err := list(s.ctx)
	return console.Table[api.Webhook]{
		Noun: "endpoint", Header: "ID KIND STATUS HEALTH PENDING URL EVENTS DESCRIPTION",
		Row: func(w api.Webhook) []any {
			return []any{w.ID, w.Kind, w.Status, w.Health, w.Pending, w.URL, w.Events, w.Description}
		},
	}.PrintResult(s.Console, hooks, err)
}

type webhookCreateCmd struct {
	Address string `arg:"" name:"url" optional:"" help:"Where to deliver."`
	Kind    string `placeholder:"KIND" help:"event (the default), siem, discord, slack, telegram, sentry, splunk, datadog, elasticsearch, otlp, syslog, s3, sqs or kafka."`
	webhookFlags
}

func (webhookCreateCmd) Help() string {
	return examples(
		"hooklog webhooks create -w 42 https://example.com/hook --events link.created,link.updated",
		"hooklog webhooks create -w 42 https://example.com/hook --events '*' --scheme standard --ordered --ordering-key data.id",
		"hooklog webhooks create --all-workspaces --kind datadog --config api_key=... --config site=datadoghq.eu")
}

func (c webhookCreateCmd) Run(s *session, scope client.Scope) error {
	if c.Address != "" {
		c.URL = &c.Address
	}
	in, err := c.request(s, api.Webhook{})
	if err != nil {
		return err
	}
	in.Kind = cmp.Or(c.Kind, in.Kind)
	made, err := scope.CreateWebhook(s.ctx, in)
	if made.PublicKey != "" && !s.JSON {
		defer s.Note("Give the receiver the public key, never the secret.")
	} else if made.Secret != "" && !s.JSON {
		defer s.Note("Keep the secret: it is not shown again.")
	}
	return s.show(made, err)
}

type webhookUpdateCmd struct {
	webhookArg
	webhookFlags
	Unset   []string `placeholder:"SETTING" enum:"${settings}" help:"Put settings back to their defaults: ${enum}."`
	IfMatch string   `placeholder:"ETAG" help:"Change nothing unless its etag is still this."`
}

func (webhookUpdateCmd) Help() string {
	return "What is left out stays as it is.\n\n" + examples(
		"hooklog webhooks update -w 42 1298 --rate-limit 100/1m --retry-schedule 10s,5m,1h",
		"hooklog webhooks update -w 42 1298 --header 'X-Team: growth' --unset filter")
}

func (c webhookUpdateCmd) Run(s *session, hook client.Webhook) error {
	current, err := hook.Get(s.ctx)
	if err != nil {
		return err
	}
	in, err := c.request(s, current)
	if err != nil {
		return err
	}
	if in.Kind != "" && in.Kind != current.Kind {
		return fail(exitInvalid, "kind: cannot be changed; create another endpoint")
	}
	if in.Secret != "" {
		in.Scheme = cmp.Or(in.Scheme, current.Scheme)
	}
	unsetSettings(&in.WebhookChange, c.Unset)
	return s.show(hook.IfMatch(c.IfMatch).Update(s.ctx, in.WebhookChange))
}

type webhookShowCmd struct{ webhookArg }

func (webhookShowCmd) Run(s *session, hook client.Webhook) error { return s.show(hook.Get(s.ctx)) }

type webhookPauseCmd struct{ webhookArg }

func (webhookPauseCmd) Run(s *session, hook client.Webhook) error { return changeStatus(s, hook.Pause) }

type webhookResumeCmd struct{ webhookArg }

func (webhookResumeCmd) Run(s *session, hook client.Webhook) error {
	return changeStatus(s, hook.Resume)
}

type webhookRestoreCmd struct{ webhookArg }

func (webhookRestoreCmd) Run(s *session, hook client.Webhook) error {
	return changeStatus(s, hook.Restore)
}

func changeStatus(s *session, change func(context.Context) (api.Webhook, error)) error {
	w, err := change(s.ctx)
	return s.report(err, w, "Endpoint %d is %s, with %s pending.", w.ID, w.Status, console.Count(w.Pending, "delivery"))
}

type webhookDeleteCmd struct{ webhookArg }

func (c webhookDeleteCmd) Run(s *session, hook client.Webhook) error {
	return s.report(hook.Delete(s.ctx), struct{}{}, `Deleted endpoint %d. "hooklog webhooks restore" undoes that for 24 hours.`, c.Webhook)
}

type webhookTestCmd struct {
	webhookArg
	Type string `placeholder:"TYPE" help:"Send this type's example instead of a webhook.test."`
}

func (c webhookTestCmd) Run(s *session, hook client.Webhook) error {
	result, err := hook.TestType(s.ctx, c.Type)
	if err := s.show(result, err); err != nil || result.Delivered {
		return err
	}
	return fail(exitNegative, "the test was not delivered")
}

type webhookRotateCmd struct {
	webhookArg
	Grace *seconds `placeholder:"SPAN" help:"How long the old secret goes on signing: 7d by default, 0 for not at all."`
}

func (c webhookRotateCmd) Run(s *session, hook client.Webhook) error {
	return s.show(hook.RotateSecret(s.ctx, api.Rotation{GraceSeconds: (*int)(c.Grace)}))
}

type webhookKitCmd struct{ webhookArg }

func (webhookKitCmd) Run(s *session, hook client.Webhook) error {
	return s.show(hook.VerificationKit(s.ctx))
}

type webhookVerifyCmd struct {
	webhookArg
	Signature  string `required:"" placeholder:"VALUE" help:"The signature header's whole value."`
	Timestamp  string `placeholder:"SECONDS" help:"The timestamp header's value."`
	DeliveryID string `placeholder:"ID" help:"The delivery id header's value."`
	EventID    string `placeholder:"ID" help:"The event id header's value, if the scheme signs it."`
	BodyFile   string `default:"-" placeholder:"FILE" predictor:"file" help:"The raw body; standard input by default."`
}

func (c webhookVerifyCmd) Run(s *session, hook client.Webhook) error {
	body, err := readWith(s.ctx, s.Console, c.BodyFile, rawBytes)
	if err != nil {
		return err
	}
	verdict, err := hook.Verify(s.ctx, api.Verification{
		DeliveryID: api.Text(c.DeliveryID), EventID: api.Text(c.EventID), Timestamp: api.Text(c.Timestamp), Signature: c.Signature, Body: string(body),
	})
	if err := s.show(verdict, err); err != nil || verdict.Valid {
		return err
	}
	return fail(exitNegative, `the request does not verify; "hooklog verify" can say why`)
}
