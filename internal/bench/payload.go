package bench

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"
)

// stamp travels in each event's data, so that the receiver can tell which
// event it has and when that was published.
type stamp struct {
	event uint64
	sent  time.Duration
}

// stampMark is found by search, however a system wraps or reorders the data.
const stampMark = "hlb:"

var epoch = time.Now()

// clock is monotonic, and shared by publishers and receivers.
func clock() time.Duration { return time.Since(epoch) }

func (s stamp) append(b []byte) []byte {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], s.event)
	binary.BigEndian.PutUint64(raw[8:], uint64(s.sent))
	return hex.AppendEncode(append(b, stampMark...), raw[:])
}

// nextStamp returns the first stamp in body, and what follows it.
func nextStamp(body []byte) (s stamp, rest []byte, found bool) {
	var raw [16]byte
	_, rest, _ = bytes.Cut(body, []byte(stampMark))
	if len(rest) < 2*len(raw) {
		return s, nil, false
	}
	_, err := hex.Decode(raw[:], rest[:2*len(raw)])
	return stamp{binary.BigEndian.Uint64(raw[:]), time.Duration(binary.BigEndian.Uint64(raw[8:]))}, rest, err == nil
}

// payloads makes events of about size bytes, half of them random, so that
// compression gains what it would on real ones. It belongs to one publisher.
type payloads struct {
	size   int
	ids    bool
	random *rand.ChaCha8
	raw    []byte
	// members start each event's data.
	members string
}

func newPayloads(size int, ids bool) *payloads {
	// Outpost remembers ids from one run to the next, so the seed must differ.
	return &payloads{size: size, ids: ids, random: rand.NewChaCha8([32]byte([]byte(randomHex(16)))), raw: make([]byte, size/2+16)}
}

const prose = "The spring campaign's landing page moved to the new domain and kept its tags. "

// complete finishes the event that was opened at b[start:].
func (p *payloads) complete(b []byte, start int) (_ []byte, event uint64) {
	if p.ids {
		b = append(p.appendRandom(append(b, `"id":"`...), 20), `",`...)
	}
	s := stamp{event: p.random.Uint64(), sent: clock()}
	b = s.append(append(append(append(b, `"data":{`...), p.members...), `"stamp":"`...))
	b = p.appendRandom(append(b, `","checksum":"`...), p.size/2)
	b = append(b, `","note":"`...)
	for remaining := start + p.size - len(b) - len(`"}}`); remaining > 0; remaining -= len(prose) {
		b = append(b, prose[:min(remaining, len(prose))]...)
	}
	return append(b, `"}}`...), s.event
}

func (p *payloads) appendRandom(b []byte, characters int) []byte {
	raw := p.raw[:characters*3/4]
	_, _ = p.random.Read(raw)
	return base64.RawURLEncoding.AppendEncode(b, raw)
}
