package events

// The events of what Hooklog says about its endpoints. Producers cannot publish them.
type (
	WebhookTest struct {
		Message string `json:"message"`
	}
	WebhookFailing struct {
		WebhookID           int64  `json:"webhook_id"`
		ConsecutiveFailures int    `json:"consecutive_failures"`
		LastError           string `json:"last_error"`
	}
	WebhookRecovered struct {
		WebhookID int64 `json:"webhook_id"`
	}
	WebhookDisabled struct {
		WebhookID int64  `json:"webhook_id"`
		Reason    string `json:"reason"`
		Detail    string `json:"detail"`
	}
	DeliveryExhausted struct {
		WebhookID  int64  `json:"webhook_id"`
		DeliveryID string `json:"delivery_id"`
		EventID    string `json:"event_id"`
		EventType  string `json:"event_type"`
		Attempts   int    `json:"attempts"`
		LastError  string `json:"last_error"`
		Count      int    `json:"count"`
	}
)

func (WebhookTest) TypeName() string       { return "webhook.test" }
func (WebhookFailing) TypeName() string    { return "webhook.failing" }
func (WebhookRecovered) TypeName() string  { return "webhook.recovered" }
func (WebhookDisabled) TypeName() string   { return "webhook.disabled" }
func (DeliveryExhausted) TypeName() string { return "delivery.exhausted" }

func init() {
	register(
		WebhookTest{}, WebhookFailing{}, WebhookRecovered{}, WebhookDisabled{}, DeliveryExhausted{},
	)
}
