package dashboard

import (
	"cmp"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hooklog/hooklog/schemas/encryption"
)

// cookieJar reads and writes the cookies of one session root. They are
// encrypted, so any node can read them and none keeps state.
type cookieJar struct {
	d *Dashboard
	w http.ResponseWriter
	r *http.Request
	// root is the cookies' path; "" stands for "/".
	root string
}

// envelope binds a value to its cookie's root and name, and to a time that the browser cannot extend.
type envelope[T any] struct {
	Name    string
	Expires time.Time
	Value   T
}

// newCookie returns a cookie with the strictest attributes that work here.
func (j cookieJar) newCookie(name string) *http.Cookie {
	c := &http.Cookie{Name: name, Path: cmp.Or(j.root, "/"), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	c.Secure = j.r.TLS != nil || j.r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(j.d.services.PublicURL, "https://")
	if c.Secure && j.root == "" {
		c.Name = "__Host-" + name // a sibling subdomain cannot set one
	} else if c.Secure {
		c.Name = "__Secure-" + name // __Host- allows no path
	}
	// A frame on another site gets only partitioned cookies. They must be
	// Secure, which browsers accept over plain http from loopback alone.
	if j.d.embeddable && (c.Secure || isLoopback(j.r.Host)) {
		c.Secure, c.SameSite, c.Partitioned = true, http.SameSiteNoneMode, true
	}
	return c
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (j cookieJar) write[T any](name string, value T, lifetime time.Duration) error {
	encrypted, err := encryption.EncryptJSON(j.d.keyring, encryption.Cookie, envelope[T]{j.root + "/" + name, time.Now().Add(lifetime), value})
	if err != nil {
		return err
	}
	c := j.newCookie(name)
	c.Value, c.MaxAge = base64.RawURLEncoding.EncodeToString(encrypted), int(lifetime.Seconds())
	http.SetCookie(j.w, c)
	return nil
}

// read returns nil for a cookie that is missing, damaged, expired or of another root.
func (j cookieJar) read[T any](name string) *T {
	for _, c := range j.r.CookiesNamed(j.newCookie(name).Name) {
		encrypted, _ := base64.RawURLEncoding.DecodeString(c.Value)
		e, err := encryption.DecryptJSON[envelope[T]](j.d.keyring, encryption.Cookie, encrypted)
		if err == nil && e.Name == j.root+"/"+name && time.Now().Before(e.Expires) {
			return &e.Value
		}
	}
	return nil
}

func (j cookieJar) drop(name string) {
	c := j.newCookie(name)
	c.MaxAge = -1
	http.SetCookie(j.w, c)
}
