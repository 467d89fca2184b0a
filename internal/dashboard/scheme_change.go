package dashboard

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// schemeChange is what saving an endpoint with another signing scheme would do.
type schemeChange struct {
	Scheme  string
	Effects []string
	// newSecret is set if the endpoint gets a secret that the user has not entered.
	newSecret string
}

// planSchemeChange describes the effects of change on current. If the current
// secret cannot be kept and none was entered, it adds a generated one to change.
func planSchemeChange(v *pageRequest, current api.Webhook, change *api.WebhookChange) (*schemeChange, error) {
	scheme, err := v.services.Verification.GetSchemes().Get(change.Scheme)
	if err != nil {
		return nil, err
	}
	plan := &schemeChange{Scheme: scheme.Name}
	preview := func() (api.Webhook, error) {
		return v.services.Endpoints.PreviewUpdate(v.ctx, v.scope, current.ID.String(), *change)
	}
	next, err := preview()
	// The receiver of a key pair's signatures has never had the private key.
	if change.Secret == "" && (current.PublicKey != "" || getErrorField(err) == "secret") {
		var random [64]byte
		rand.Read(random[:])
		plan.newSecret = scheme.NewSecret(random)
		change.Secret = plan.newSecret
		next, err = preview()
	}
	if err != nil {
		return nil, err
	}
	plan.Effects = []string{"Every delivery, waiting ones included, is signed in the header " + scheme.Kit().Headers.Signature +
		" in this scheme’s format. The receiver rejects deliveries until it verifies that."}
	if next.PublicKey != "" && change.Secret == "" {
		plan.Effects = append(plan.Effects, "A key pair is generated. You get its public key, for the receiver.")
	} else if plan.newSecret != "" {
		plan.Effects = append(plan.Effects, "The current secret does not suit this scheme, so a new one is generated and shown once.")
	}
	if scheme.Redelivers || current.Scheme == string(domain.LinkHarbor) {
		plan.Effects = append(plan.Effects, "The request body and the delivery ID take another format.")
	}
	if !slices.Equal(current.RetrySchedule, next.RetrySchedule) {
		plan.Effects = append(plan.Effects, "Retries change from "+formatSchedule(current.RetrySchedule)+" to "+formatSchedule(next.RetrySchedule)+".")
	}
	if current.PreviousExpiresAt != nil && next.PreviousExpiresAt == nil {
		plan.Effects = append(plan.Effects, "The old secret stops signing now, and not on "+current.PreviousExpiresAt.UTC().Format(dateLayout)+".")
	}
	return plan, nil
}

func formatSchedule(delays []int) string {
	if len(delays) == 0 {
		return noRetries
	}
	var items []string
	for _, delay := range delays {
		items = append(items, seconds(delay))
	}
	return "“" + strings.Join(items, ", ") + "”"
}

// newKeyFlash offers what the receiver needs to verify deliveries: the public key if there is one, or else the secret.
func newKeyFlash(summary, secret, publicKey string) flash {
	if publicKey != "" {
		return flash{Text: summary + ". Here is its public key", PublicKey: publicKey, Note: "Your receiver verifies deliveries with it. It is not secret, and stays on the Verification tab."}
	}
	return flash{Text: summary + ". Here is its signing secret", Secret: secret, Note: "Your receiver uses it to check that deliveries are genuine."}
}
