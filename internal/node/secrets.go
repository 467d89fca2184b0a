package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/encryption"
)

// trimPasted removes the BOM and whitespace that editors and shells add to a value.
func trimPasted(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) }

func (c *Config) checkSecrets() error {
	token, key := trimPasted(c.AdminToken), trimPasted(c.SecretKey)
	switch {
	case token != "" && c.AdminTokenFile != "":
		return errors.New("give HOOKLOG_ADMIN_TOKEN or --admin-token-file, not both")
	case key != "" && c.SecretKeyFile != "":
		return errors.New("give HOOKLOG_SECRET_KEY or --secret-key-file, not both")
	case len(trimmed(c.Brokers)) > 0 && (token+c.AdminTokenFile == "" || key+c.SecretKeyFile == ""):
		return errors.New("with --brokers, set HOOKLOG_ADMIN_TOKEN and HOOKLOG_SECRET_KEY to the same values on every node; `openssl rand -hex 32` makes each")
	}
	return nil
}

// readSecret returns the given value, or else the named file's, or else that of
// the data directory's own file, or else "".
func (c *Config) readSecret(given, named, own string) (string, error) {
	if given = trimPasted(given); given != "" {
		return given, nil
	}
	stored, err := os.ReadFile(cmp.Or(named, c.Path(own)))
	value := trimPasted(string(stored))
	switch {
	case named == "" && errors.Is(err, os.ErrNotExist):
		return "", nil
	case named != "" && err == nil && value == "":
		return "", fmt.Errorf("the file %s is empty; `openssl rand -hex 32` makes a value for it", named)
	}
	return value, err
}

// generateSecret stores a new random value on disk before anything depends on it.
func (c *Config) generateSecret(file, prefix string) (string, error) {
	var random [32]byte
	rand.Read(random[:])
	value := prefix + hex.EncodeToString(random[:])
	if err := c.WriteFile(file, value+"\n"); err != nil {
		return "", err
	}
	c.Logger.Info("generated a secret", "file", c.Path(file))
	return value, nil
}

func (c *Config) loadAdminToken() (string, error) {
	token, err := c.readSecret(c.AdminToken, c.AdminTokenFile, AdminTokenFile)
	if token == "" && err == nil {
		return c.generateSecret(AdminTokenFile, "hl_admin_")
	} else if strings.ContainsFunc(token, unicode.IsControl) {
		return "", errors.New("the admin token holds a line break or a control character, so no request could carry it; give it on one line, as UTF-8")
	}
	return token, err
}

// loadKeyring loads the secret keys, which must decrypt every one of encrypted. The first
// encrypts; a file lists the others on further lines.
func (c *Config) loadKeyring(encrypted [][]byte) (*encryption.Keyring, error) {
	text, err := c.readSecret(c.SecretKey, c.SecretKeyFile, SecretKeyFile)
	if text == "" && err == nil {
		if len(encrypted) > 0 {
			return nil, fmt.Errorf("this log's secrets are encrypted, and there is no key; set HOOKLOG_SECRET_KEY, or put the file %s back", c.Path(SecretKeyFile))
		}
		text, err = c.generateSecret(SecretKeyFile, "")
	}
	if err != nil {
		return nil, err
	}
	keys := slices.Concat(strings.Fields(text), trimmed(c.OldSecretKeys))
	keyring, err := encryption.NewKeyring(keys[0], keys[1:]...)
	if err != nil {
		return nil, fmt.Errorf("check HOOKLOG_SECRET_KEY or its file, and HOOKLOG_OLD_SECRET_KEYS: %w", err)
	}
	switch missing := len(slices.DeleteFunc(slices.Clone(encrypted), keyring.CanDecrypt)); {
	case missing == 0:
		return keyring, nil
	case missing == len(encrypted):
		return nil, errors.New("wrong secret key: this log was encrypted with another; set HOOKLOG_SECRET_KEY to that one, or list it in HOOKLOG_OLD_SECRET_KEYS to rotate")
	default:
		return nil, fmt.Errorf("a secret key is missing: %d of %d stored secrets are encrypted with another; until a rotation has finished, list both keys, with HOOKLOG_OLD_SECRET_KEYS or in the key's file", missing, len(encrypted))
	}
}

func (n *Node) loadSecrets(context.Context) (err error) {
	if n.Env.Keyring, err = n.config.loadKeyring(n.Env.Metadata.EncryptedValues()); err != nil {
		return err
	}
	n.consumers.Executors.Keyring = n.Env.Keyring
	n.AdminToken, err = n.config.loadAdminToken()
	n.services.AdminHash = service.HashToken(n.AdminToken)
	return err
}

// ReloadKeys reads the secret key's file again, and encrypts the stored secrets
// of this node's partitions with its first key. If the file lacks a key that is
// in use, nothing changes.
func (n *Node) ReloadKeys(ctx context.Context) error {
	if trimPasted(n.config.SecretKey) != "" {
		return errors.New("the secret key comes from HOOKLOG_SECRET_KEY, which only a restart can change; use --secret-key-file to rotate without one")
	}
	if err := n.checkStarted(); err != nil {
		return err
	}
	if err := n.follower.Sync(ctx); err != nil {
		return err
	}
	// What was encrypted a moment ago may not have reached the metadata yet.
	keyring, err := n.config.loadKeyring(append(n.Env.Metadata.EncryptedValues(), n.Env.Keyring.Encrypt(encryption.KeyCheck, nil)))
	if err != nil {
		return err
	}
	n.Env.Keyring.Replace(keyring)
	for _, o := range n.member.Owners() {
		if err := n.newMaintenanceWorker(o).ReencryptSecrets(ctx); err != nil {
			n.config.Logger.Warn("the new secret key is in force; encrypting again with it goes on in the background", "error", err)
		}
	}
	return nil
}
