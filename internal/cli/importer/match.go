package importer

import (
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// pair is an endpoint of the server's that one of the file's stands for.
type pair struct {
	found       api.Webhook
	differences []string
}

// match pairs endpoints one to one. The server masks tokens in URLs, so several
// may look alike: those that agree in everything pair first, then those with
// the same secret, then the rest in order.
func (im *importer) match(ctx context.Context, ws client.Workspace, desired []*endpoint, free []api.Webhook) (map[*endpoint]pair, error) {
	pairs := map[*endpoint]pair{}
	for _, good := range []func(differences []string) bool{
		func(d []string) bool { return len(d) == 0 },
		func(d []string) bool { return !slices.Contains(d, "secret") },
		func([]string) bool { return true },
	} {
		for _, e := range desired {
			for i := 0; i < len(free) && pairs[e].found.ID == 0; i++ {
				if !e.sameAddress(free[i]) {
					continue
				}
				differences, err := im.compare(ctx, ws, e, free[i])
				if err != nil {
					return nil, err
				}
				if good(differences) {
					pairs[e] = pair{free[i], differences}
					free = slices.Delete(free, i, i+1)
				}
			}
		}
	}
	return pairs, nil
}

func (e *endpoint) sameAddress(found api.Webhook) bool {
	if found.Kind != e.desired.Kind {
		return false
	}
	if e.signed() {
		masked, _ := netpolicy.Mask(e.url())
		return masked == found.URL
	}
	// A provider has its own masks, and its config is part of the address: a chat, an index.
	return (e.url() == "" || records.Unmasks(e.url(), found.URL)) && len(records.Differences(e.desired.Config, found.Config)) == 0
}

func (im *importer) compare(ctx context.Context, ws client.Workspace, e *endpoint, found api.Webhook) ([]string, error) {
	visible := e.desired.WebhookChange
	visible.URL, visible.Secret = nil, ""
	visible.Events, found.Events = slices.Sorted(slices.Values(visible.Events)), slices.Sorted(slices.Values(found.Events))
	if e.firehose() {
		visible.Events = nil
	}
	differences := records.Differences(visible, found)
	same, err := im.sameSecret(ctx, ws.Webhook(found.ID), found.Scheme, e.desired.Secret)
	if !same {
		differences = append(differences, "secret")
	}
	return differences, err
}

// sameSecret signs a made-up request and asks the server's verdict, since a
// secret cannot be read back. It is true where there is no way to tell.
func (im *importer) sameSecret(ctx context.Context, hook client.Webhook, schemeName, secret string) (bool, error) {
	scheme, unknown := im.Schemes.Get(schemeName)
	if unknown != nil || secret == "" {
		return true, nil
	}
	signer, unusable := scheme.Signer(secret, "")
	if unusable != nil {
		return false, nil
	}
	const body = "{}"
	headers := signer.Sign(nil, signing.Message{Delivery: 1, Event: domain.Event{ID: "1"}}, []byte(body), time.Now(), false)
	claim := scheme.Read(headers)
	verdict, err := hook.Verify(ctx, api.Verification{
		DeliveryID: api.Text(claim.DeliveryID), EventID: api.Text(claim.EventID), Timestamp: api.Text(claim.Timestamp),
		Signature: headers.Get(scheme.Kit().Headers.Signature), Body: body,
	})
	return verdict.Reason != signing.ReasonMismatch, err
}
