package bench

import (
	"context"
	"time"

	"github.com/valyala/fasthttp"
)

// eventTypes are catalogue types that Hooklog treats like any other, one for
// each endpoint of a workspace.
var eventTypes = []string{
	"domain.verified", "domain.ssl_failed", "domain.tls_renewed", "invitation.created", "invitation.accepted",
	"subscription.activated", "subscription.renewed", "subscription.canceled", "conversion.recorded", "qr.generated",
}

// replayType is one that no live endpoint takes.
const replayType = "abuse.flagged"

// warmUpEvents open the connections, which would otherwise be a short run's p99.
const warmUpEvents = 4 * publishers

// group is a set of workspaces whose endpoints share a receiver.
type group struct {
	load      load
	endpoints []string
	receiver  *receiver
}

func (t *trial) listen(endpoints int, b behaviour) (*receiver, error) {
	r, err := newReceiver(endpoints, b)
	if err == nil {
		t.receivers = append(t.receivers, r)
	}
	return r, err
}

// addGroup makes workspaces whose endpoints are like model. Unless model names
// its events, a workspace's endpoints take one type each.
func (t *trial) addGroup(ctx context.Context, workspaces, each int, b behaviour, model endpoint) (*group, error) {
	r, err := t.listen(workspaces*each, b)
	if err != nil {
		return nil, err
	}
	g := &group{
		load:      load{workspaces: make([]string, workspaces), types: eventTypes[:min(each, len(eventTypes))]},
		endpoints: make([]string, workspaces*each),
		receiver:  r,
	}
	return g, inParallel(ctx, workspaces, func(ctx context.Context, w int) (err error) {
		g.load.workspaces[w], err = t.api.addWorkspace(ctx)
		for i := w * each; i < (w+1)*each && err == nil; i++ {
			e := model
			if e.URL = r.url(i); e.Events == nil && !b.sink {
				e.Events = []string{eventTypes[i%each]}
			}
			g.endpoints[i], err = t.api.addEndpoint(ctx, g.load.workspaces[w], e)
		}
		return err
	})
}

// setUpLive makes the workspaces that are measured, and warms them up.
func (t *trial) setUpLive(ctx context.Context) (*group, error) {
	var model endpoint
	switch {
	case t.FanOut:
		model.Events = eventTypes
	case t.Failing:
		model.RetrySchedule = []int{1, 1}
	case t.Sink:
		model.Kind, model.Config = "splunk", &sinkConfig{Token: randomHex(16)}
	}
	g, err := t.addGroup(ctx, t.Workspaces, t.Endpoints, behaviour{delay: t.Delay, sink: t.Sink, tls: t.tls}, model)
	if err != nil || t.Idle {
		return g, err
	}
	if t.Size > 0 {
		g.load.length = t.Length
		return g, nil
	}
	g.load.length = Length{Events: warmUpEvents}
	published, err := t.publish(ctx, g.load)
	if err != nil {
		return nil, err
	}
	g.load.length, g.load.batch, g.load.rate, g.load.skewed = t.Length, t.batch(t.Batch), t.Rate, t.Skewed
	return g, g.receiver.waitForDeliveries(ctx, published.times(t.deliveriesEach()), t.options.Timeout)
}

// batch keeps a request of large events within the API's limit of 8 MiB.
func (t *trial) batch(expected int) int { return min(expected, 7<<20/t.options.Size) }

func (t *trial) setUpHanging(ctx context.Context) error {
	g, err := t.addGroup(ctx, t.Hanging.Workspaces, t.Hanging.Endpoints, behaviour{hang: true}, endpoint{})
	if err != nil {
		return err
	}
	g.load.length = Length{Events: t.Hanging.Events}
	_, err = t.publish(ctx, g.load)
	return err
}

func (t *trial) onEach(ctx context.Context, g *group, action string) error {
	return inParallel(ctx, len(g.endpoints), func(ctx context.Context, i int) error {
		return t.client.call(ctx, fasthttp.MethodPost, g.endpoints[i]+"/"+action, nil, nil)
	})
}

// besideReplay times live events for as long as a replay in their workspace lasts.
func (t *trial) besideReplay(ctx context.Context, live *group) (Metrics, error) {
	replayed, history, err := t.startReplay(ctx, live.load.workspaces[0])
	if err != nil {
		return nil, err
	}
	live.load.over = func() bool { return replayed.checksum().count >= history.count }
	m, err := t.measure(ctx, live)
	if err != nil {
		return nil, err
	}
	err = replayed.waitForDeliveries(ctx, history, t.options.Timeout)
	m[Replayed] = replayed.metrics(0)[Deliveries]
	return m, err
}

// startReplay publishes a history, then has it sent to an endpoint made afterwards.
func (t *trial) startReplay(ctx context.Context, workspace string) (r *receiver, history checksum, err error) {
	request := struct {
		Since string `json:"since"`
	}{time.Now().Add(-time.Minute).UTC().Format(time.RFC3339)}
	types := []string{replayType}
	history, err = t.publish(ctx, load{workspaces: []string{workspace}, types: types, batch: t.batch(100), length: Length{Events: t.Replay}})
	if err != nil {
		return nil, history, err
	}
	if r, err = t.listen(1, behaviour{}); err != nil {
		return nil, history, err
	}
	path, err := t.api.addEndpoint(ctx, workspace, endpoint{URL: r.url(0), Events: types})
	if err != nil {
		return nil, history, err
	}
	r.reset(false, false)
	return r, history, t.client.call(ctx, fasthttp.MethodPost, path+"/replays", request, nil)
}
