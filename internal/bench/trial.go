package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"time"
)

// trial is one run of one scenario on one system, from a fresh start.
type trial struct {
	Scenario
	options Options
	system  System

	// server is nil for a peer.
	server    *server
	client    *client
	api       api
	tls       *tls.Config
	receivers []*receiver
	// events counts all that were published, timed or not.
	events int
}

// runTrial measures s on a system. label names its profile.
func runTrial(ctx context.Context, o Options, s Scenario, system System, label string) (Metrics, error) {
	t := &trial{Scenario: s, options: o, system: system}
	t.Workspaces, t.Endpoints, t.Length = cmp.Or(s.Workspaces, 1), cmp.Or(s.Endpoints, len(eventTypes)), o.length(s)
	t.options.Size = cmp.Or(s.Size, o.Size)
	if o.Full {
		t.Replay *= 10
	}
	for _, peer := range o.listPeers() {
		if peer.system == system {
			return t.runOnPeer(ctx, peer)
		}
	}
	var err error
	if t.server, err = newServer(o, system, label); err != nil {
		return nil, err
	}
	if t.Burst.Events > 0 {
		t.server.env = append(t.server.env, "HOOKLOG_PARTITIONS=1")
	}
	if t.Retention > 0 {
		t.server.env = append(t.server.env, "HOOKLOG_RETENTION="+t.Retention.String())
	}
	m, err := t.runOnServer(ctx)
	return m, t.server.finish(err)
}

func (t *trial) runOnServer(ctx context.Context) (Metrics, error) {
	if err := t.startServer(ctx); err != nil {
		return nil, err
	}
	m, err := t.work(ctx)
	if err != nil {
		return nil, err
	}
	m[Ready] = t.server.readyAfter.Seconds()
	if err := t.server.stop(); err != nil {
		return nil, err
	}
	if t.system == Hooklog && t.events > 0 {
		size, err := bytesUnder(t.server.data())
		if err != nil {
			return nil, err
		}
		m[DiskEach] = float64(size) / float64(t.events)
	}
	if t.server.topicPrefix != "" && t.events > 0 {
		size, err := t.server.measureTopics(ctx)
		if err != nil {
			return nil, err
		}
		m[TopicEach] = float64(size) / float64(t.events)
	}
	if t.Rebuild {
		if err := t.server.rebuild(ctx); err != nil {
			return nil, err
		}
		m[Rebuilt] = t.server.readyAfter.Seconds()
		m[RebuildRate] = float64(t.events*(1+t.deliveriesEach())) / m[Rebuilt]
	}
	return m, nil
}

func (t *trial) startServer(ctx context.Context) (err error) {
	if t.HTTPS {
		config, certPEM, err := selfSigned()
		if err == nil {
			t.tls, err = config, t.server.trust(certPEM)
		}
		if err != nil {
			return err
		}
	}
	t.client = newClient(t.server.addr, t.server.token, t.options.Timeout)
	t.api = hooklogAPI{t.client}
	if err = t.server.start(ctx); err == nil && t.Svix {
		t.api, err = newSvixAPI(ctx, t.client)
	}
	return err
}

func (t *trial) deliveriesEach() int {
	if t.FanOut {
		return t.Endpoints
	}
	return 1
}

// work creates the scenario's endpoints and measures it.
func (t *trial) work(ctx context.Context) (Metrics, error) {
	defer t.closeConnections()
	live, err := t.setUpLive(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case t.Idle:
		return t.metered(func() (Metrics, error) { return Metrics{}, sleep(ctx, t.Length.Duration) }, live)
	case t.Replay > 0:
		return t.besideReplay(ctx, live)
	case t.Burst.Events > 0:
		return t.measureDuringBurst(ctx, live)
	case t.Hanging.Events > 0:
		if err := t.setUpHanging(ctx); err != nil {
			return nil, err
		}
	}
	return t.measure(ctx, live)
}

func (t *trial) closeConnections() {
	t.client.http.CloseIdleConnections()
	for _, r := range t.receivers {
		r.close()
	}
}

func (t *trial) measure(ctx context.Context, live *group) (Metrics, error) {
	if t.Backlog {
		if err := t.onEach(ctx, live, "pause"); err != nil {
			return nil, err
		}
	}
	return t.metered(func() (Metrics, error) { return t.deliver(ctx, live) }, live)
}

// deliver publishes the timed events and waits for the last delivery.
func (t *trial) deliver(ctx context.Context, live *group) (Metrics, error) {
	live.receiver.reset(t.Rate > 0, t.Failing)
	start := clock()
	published, err := t.publish(ctx, live.load)
	publishing := clock() - start
	if err == nil && t.Backlog {
		live.receiver.reset(false, false)
		err = t.onEach(ctx, live, "resume")
	}
	if err == nil {
		err = live.receiver.waitForDeliveries(ctx, published.times(t.deliveriesEach()), t.options.Timeout)
	}
	if err != nil {
		return nil, err
	}
	m := live.receiver.metrics(publishing)
	if t.Backlog {
		delete(m, Steadiness)
	}
	m[Published], m[Throttled] = float64(published.count)/publishing.Seconds(), float64(t.client.throttled.Load())
	return m, nil
}

// metered adds what the server used during run. Peak memory counts from its start.
func (t *trial) metered(run func() (Metrics, error), live *group) (Metrics, error) {
	var p *process
	if t.server != nil {
		p = t.server.process
	}
	start := time.Now()
	before, _ := p.usage()
	m, err := run()
	after, known := p.usage()
	if err != nil || !known {
		return m, err
	}
	cpu := (after.cpu - before.cpu).Seconds()
	m[PeakRSS], m[CPUSeconds], m[CPUPercent] = after.peakMiB, cpu, 100*cpu/time.Since(start).Seconds()
	if delivered := live.receiver.checksum().count; delivered > 0 && t.Rate == 0 {
		m[CPUEach] = 1e6 * cpu / float64(delivered)
	}
	return m, nil
}
