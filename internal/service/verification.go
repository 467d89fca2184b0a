package service

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// testTimeoutMargin covers two OAuth2 token requests and the commit of the outcome.
const testTimeoutMargin = 2*httpclient.DefaultTimeout + 5*time.Second

// testPollTimeout bounds one query for a test's outcome, during which its partition cannot be dropped.
const testPollTimeout = time.Second

// VerificationService helps the author of a receiver, with test deliveries and signature checks.
type VerificationService struct {
	metadata  *metadata.Metadata
	runner    commandRunner
	queries   *queryRunner
	presenter presenter
	editor    *commands.Editor
}

// SendTest sends a webhook.test event, or the example of in.Type, and waits for the outcome.
func (s *VerificationService) SendTest(ctx context.Context, scope Scope, id string, in api.NewTest) (api.TestResult, error) {
	e, err := findEndpoint(s.metadata, scope, domain.Edit, id)
	if err != nil {
		return api.TestResult{}, err
	}
	deliveryID, err := s.runner.run(ctx, e.Workspace, commands.SendTest, commands.TestRequest{By: scope.issuer(), Endpoint: e.ID, Type: in.Type})
	if err != nil {
		return api.TestResult{}, err
	}
	timeout := cmp.Or(time.Duration(e.Options.TimeoutSeconds)*time.Second, httpclient.DefaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout+testTimeoutMargin)
	defer cancel()
	test, err := waitForOutcome(ctx, func() (testState, error) {
		return s.queries.runFor(ctx, e.Workspace, getTestQuery, testRequest{e.ID, deliveryID, true})
	})
	if err != nil {
		return api.TestResult{}, err
	}
	d := test.Delivery
	return s.presenter.toAPITestResult(scope, e, &domain.TestResult{
		Delivery: deliveryID, At: d.UpdatedAt, Success: d.Status == domain.Delivered, Status: d.ResponseStatus, Duration: d.Duration, Error: d.LastError,
		EncryptedResponse: test.EncryptedResponse,
	}), nil
}

// waitForOutcome repeats poll until it fails or the delivery is no longer pending.
func waitForOutcome(ctx context.Context, poll func() (testState, error)) (testState, error) {
	for {
		switch test, err := poll(); {
		case err == nil && test.Delivery.Status != domain.Pending:
			return test, nil
		case ctx.Err() != nil:
			return test, domain.NewError(domain.Unavailable, "the test has been queued but has no outcome yet; look for it in the delivery log")
		case err != nil:
			return test, fmt.Errorf("read the test delivery: %w", err)
		}
	}
}

type testRequest struct {
	Endpoint domain.EndpointID
	Delivery domain.DeliveryID
	// WaitsForOutcome makes the query wait up to testPollTimeout.
	WaitsForOutcome bool
}

type testState struct {
	Delivery          domain.Delivery
	EncryptedResponse []byte
}

var getTestQuery = defineQuery("get_test_delivery", cluster.Monotonic, func(ctx context.Context, r replica, in testRequest) (test testState, err error) {
	if !in.WaitsForOutcome { // a standby may not have applied the delivery yet
		if err := r.cluster.WaitApplied(ctx, r.index); err != nil {
			return test, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, testPollTimeout)
	defer cancel()
	_ = r.Changed.Until(ctx, func() bool { // a timeout leaves the delivery pending
		test.Delivery, _, err = r.Deliveries.Get(in.Endpoint, in.Delivery)
		return err != nil || test.Delivery.Status != domain.Pending || !in.WaitsForOutcome
	})
	if err != nil || test.Delivery.Status == domain.Pending {
		return test, err
	}
	attempts, err := r.read(func(v *projections.View) ([]record.Attempt, error) {
		return v.Deliveries.ListAttempts(in.Endpoint, in.Delivery)
	})
	if len(attempts) > 0 {
		test.EncryptedResponse = attempts[0].EncryptedResponse
	}
	return test, err
})

// QueueExample queues a test event with the given type and data for one endpoint, and returns it without waiting.
func (s *VerificationService) QueueExample(ctx context.Context, scope Scope, id, eventType string, data []byte) (event domain.Event, err error) {
	e, err := findEndpoint(s.metadata, scope, domain.Edit, id)
	if err != nil {
		return event, err
	}
	draft, err := s.metadata.Scrubber().NewDraft(eventType, nil, data)
	if err == nil {
		err = s.metadata.Scrubber().Assign(&draft, scope.Workspace)
	}
	if err != nil {
		return event, err
	}
	in := commands.TestRequest{OnEndpoint: commands.OnEndpoint{By: scope.issuer(), Endpoint: e.ID}, Type: eventType, Data: draft.Data}
	deliveryID, err := s.runner.run(ctx, e.Workspace, commands.SendTest, in)
	if err != nil {
		return event, err
	}
	test, err := s.queries.runFor(ctx, e.Workspace, getTestQuery, testRequest{Endpoint: e.ID, Delivery: deliveryID})
	draft.ID, draft.Time = test.Delivery.EventID, test.Delivery.CreatedAt
	return draft.Event, err
}

// GetSchemes returns the signing schemes that this server offers.
func (s *VerificationService) GetSchemes() *signing.Set { return s.editor.Schemes }

// GetScheme returns the signing scheme of an endpoint.
func (s *VerificationService) GetScheme(scope Scope, id string) (*signing.Scheme, error) {
	e, err := findEndpoint(s.metadata, scope, domain.ReadWebhooks, id)
	if err != nil {
		return nil, err
	}
	return s.editor.Scheme(e)
}

// GetKit returns what a receiver needs to verify the endpoint's deliveries.
func (s *VerificationService) GetKit(scope Scope, id string) (signing.Kit, error) {
	scheme, err := s.GetScheme(scope, id)
	if err != nil {
		return signing.Kit{}, err
	}
	if scope.Workspace.IsWhiteLabel() {
		return scheme.WhiteLabelKit(), nil
	}
	return scheme.Kit(), nil
}

// VerifySignature checks a signature against the endpoint's current and unexpired previous secrets.
func (s *VerificationService) VerifySignature(scope Scope, id string, in api.Verification) (signing.Verdict, error) {
	e, err := findEndpoint(s.metadata, scope, domain.ReadWebhooks, id)
	if err != nil {
		return signing.Verdict{}, err
	}
	signer, err := s.editor.Signer(e)
	if err != nil {
		return signing.Verdict{}, err
	}
	now := time.Now()
	claim := signing.Claim{DeliveryID: strings.TrimSpace(string(in.DeliveryID)), EventID: strings.TrimSpace(string(in.EventID)), Timestamp: strings.TrimSpace(string(in.Timestamp))}
	return signer.Verify(claim, in.Signature, []byte(in.Body), now, now.Before(e.PreviousExpiresAt)), nil
}

// SignDelivery returns the headers that a delivery with body would carry if it were sent at now.
func (s *VerificationService) SignDelivery(scope Scope, endpointID string, d api.Delivery, body string, now time.Time) (domain.Headers, error) {
	e, err := findEndpoint(s.metadata, scope, domain.Edit, endpointID)
	if err != nil {
		return nil, err
	}
	signer, err := s.editor.Signer(e)
	if err != nil {
		return nil, err
	}
	id, _ := signing.ParseID(d.ID) // the service formatted it
	message := signing.Message{Event: domain.Event{ID: d.EventID, Type: d.EventType}, Delivery: id, WhiteLabel: e.WhiteLabel}
	return signer.Sign(nil, message, []byte(body), now, now.Before(e.PreviousExpiresAt)), nil
}
