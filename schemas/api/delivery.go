package api

import (
	"encoding/json"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Delivery is a row of the delivery log.
type Delivery struct {
	ID              string             `json:"id" doc:"As the receiver saw it."`
	WebhookID       domain.EndpointID  `json:"webhook_id"`
	WorkspaceID     domain.WorkspaceID `json:"workspace_id,omitempty" doc:"The event's workspace, in the log of a system endpoint."`
	EventID         string             `json:"event_id"`
	EventType       string             `json:"event_type"`
	Status          string             `json:"status" enum:"pending,delivered,failed"`
	ResponseStatus  *int               `json:"response_status"`
	DurationMS      *int64             `json:"duration_ms"`
	Attempts        int                `json:"attempts"`
	MaxAttempts     *int               `json:"max_attempts" doc:"null on a sink, which is retried until retention ends."`
	EarlierAttempts int                `json:"earlier_attempts,omitempty" doc:"Those made before it was last retried on request, which attempts leaves out."`
	CreatedAt       time.Time          `json:"created_at"`
	CompletedAt     *time.Time         `json:"completed_at"`
	NextRetryAt     *time.Time         `json:"next_retry_at"`
	LastError       *string            `json:"last_error"`
	DeadLetter      bool               `json:"dead_letter"`
	RedeliveryOf    string             `json:"redelivery_of,omitempty"`
	DeliveryRoot    string             `json:"delivery_root,omitempty"`
	RedeliveredAs   string             `json:"redelivered_as,omitempty"`
	Payload         json.RawMessage    `json:"payload" doc:"The whole body sent; a string if it is not one JSON value; null if withheld."`
	Withheld        string             `json:"withheld,omitempty" enum:"role,erased,expired" doc:"Why the payload and the responses are not shown."`
}

// DeliveryDetail is a delivery with its attempts.
type DeliveryDetail struct {
	Delivery
	Body    *string   `json:"body" doc:"The body, byte for byte, as a string."`
	History []Attempt `json:"attempt_log" doc:"Every attempt, oldest first, those before a manual retry included."`
}

// Attempt is one request and its answer.
type Attempt struct {
	Number          int               `json:"number"`
	StartedAt       time.Time         `json:"started_at"`
	URL             string            `json:"url,omitempty" doc:"The endpoint's URL at the time."`
	DurationMS      int64             `json:"duration_ms"`
	Result          string            `json:"result" enum:"delivered,failed,rejected,deferred" doc:"deferred is a provider's rate limit, which uses no attempt."`
	ResponseStatus  *int              `json:"response_status"`
	Error           *string           `json:"error"`
	RequestHeaders  map[string]string `json:"request_headers"`
	ResponseHeaders map[string]string `json:"response_headers,omitempty"`
	ResponseBody    *string           `json:"response_body" doc:"Its first 4 KiB."`
}

// DeliveryQuery filters and pages a delivery log.
type DeliveryQuery struct {
	Page
	Offset    int    `query:"offset" minimum:"0" maximum:"10000000"`
	EventType string `query:"event_type" maxLength:"256" doc:"A type or a pattern."`
	Status    string `query:"status" enum:"pending,delivered,failed"`
	Outcome   string `query:"outcome" enum:"2xx,3xx,4xx,5xx,no_response" doc:"Of the last attempt."`
	EventID   string `query:"event_id" maxLength:"128"`
	Since     string `query:"since" maxLength:"64" doc:"RFC 3339; created at or after."`
	Until     string `query:"until" maxLength:"64" doc:"RFC 3339; created before."`
}

// DeliveryList is a page of a delivery log, newest first.
type DeliveryList struct {
	Deliveries []Delivery `json:"deliveries"`
	NextCursor *string    `json:"next_cursor"`
}

// DeadLetterList is a page of exhausted deliveries, newest first.
type DeadLetterList struct {
	DeadLetters []Delivery `json:"dead_letters"`
	NextCursor  *string    `json:"next_cursor"`
}

// Redelivery is something that was retried on request.
type Redelivery struct {
	DeliveryRoot string     `json:"delivery_root"`
	EventID      string     `json:"event_id"`
	EventType    string     `json:"event_type"`
	Status       string     `json:"status" enum:"recovered,retrying,still_failing"`
	Attempts     int        `json:"attempts" doc:"Over the whole chain, the first included."`
	Deliveries   []Delivery `json:"deliveries" doc:"The chain, oldest first. Only linkharbor makes more than one."`
	History      []Attempt  `json:"attempt_log" doc:"The latest ten attempts, oldest first, without headers or bodies."`
}

// RedeliveryList is a page of retried chains, newest first.
type RedeliveryList struct {
	Redeliveries []Redelivery `json:"redeliveries"`
	NextCursor   *string      `json:"next_cursor"`
}
