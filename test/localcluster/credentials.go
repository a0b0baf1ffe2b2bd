package localcluster

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/netip"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The files of a cluster's credentials, in its scratch folder.
const (
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
	signingKeyFile  = "service-accounts.key"
	tokenFile       = "tokens.csv"
)

// credentials keep the machine's other users out: whoever can create a pod can
// run a program as the cluster's owner.
type credentials struct {
	// One certificate identifies both the API server and the node. Its PEM form ends with its CA.
	certificate    tls.Certificate
	certificatePEM []byte
	adminToken     string
}

func newCredentials(dir string, address netip.Addr) (*credentials, error) {
	certificatePEM, keyPEM, err := cert.GenerateSelfSignedCertKey(address.String(), nil, nil)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(certificatePEM, keyPEM)
	if err != nil {
		return nil, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	c := &credentials{certificate: certificate, certificatePEM: certificatePEM, adminToken: rand.Text()}
	for name, content := range map[string][]byte{
		certificateFile: certificatePEM,
		keyFile:         keyPEM,
		signingKeyFile:  signingKey,
		tokenFile:       []byte(c.adminToken + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *credentials) writeKubeconfig(path, server string) error {
	const name = "catnap-local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: c.certificatePEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: c.adminToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// nodeTLS lets in only a client with the cluster's own certificate, which is the API server.
func (c *credentials) nodeTLS() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{c.certificate},
		ClientAuth:   tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, c.certificate.Certificate[0]) {
				return errors.New("the client is not the API server")
			}
			return nil
		},
	}
}
