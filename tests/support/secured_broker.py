"""A real broker with TLS, SASL and access rules, and certificates made for the occasion."""

import asyncio
import subprocess

from confluent_kafka import admin

from vetoline.streams.kafka.local import LocalKafka, free_port

USER = "grading"
# Of no shape that the masker knows, so a leak would show.
PASSWORD = "plum-otter-lantern"


class SecuredBroker:
    """`address` is an open port for the test itself. The others let in only `USER`."""

    def __init__(self, folder):
        self.folder = folder
        self._make_certificates()
        port = free_port()
        self._ports = {name: free_port() for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
        ports = {"PLAINTEXT": port, **self._ports}
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        modules = "org.apache.kafka.common.security"
        plain = f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = f"{modules}.scram.ScramLoginModule required;"
        oauth = "listener.name.sasl_plaintext.oauthbearer"
        properties = {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name}:{name}" for name in ports)
            + ",CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "ca.crt",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-256,OAUTHBEARER",
            # Kafka's own validator of unsigned tokens. It hangs up when a token expires.
            f"{oauth}.sasl.jaas.config": f"{modules}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";',
            f"{oauth}.connections.max.reauth.ms": "3600000",
            "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        users = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)
        ]
        self._kafka = LocalKafka(folder, port, properties, users)
        self.address = self._kafka.address

    def __enter__(self):
        asyncio.run(self._kafka.start())
        return self

    def __exit__(self, *_):
        self._kafka.process.kill()
        self._kafka.stop()

    def login(self, protocol, mechanism=None):
        """The variables that a user sets."""
        settings = {}
        if protocol.endswith("SSL"):
            settings["CA_FILE"] = self.folder / "ca.crt"
        if protocol == "SSL":
            settings["CERT_FILE"] = self.folder / "client.crt"
            settings["KEY_FILE"] = self.folder / "client-locked.key"
            settings["KEY_PASSWORD"] = PASSWORD
        else:
            settings |= {"USERNAME": USER, "PASSWORD": PASSWORD}
        if protocol == "SASL_PLAINTEXT":
            settings["SECURITY_PROTOCOL"] = protocol
        if mechanism:
            settings["SASL_MECHANISM"] = mechanism
        variables = {f"VETOLINE_KAFKA_{name}": str(value) for name, value in settings.items()}
        return {"VETOLINE_KAFKA": f"127.0.0.1:{self._ports[protocol]}", **variables}

    def grant(self, resource, prefix, *operations):
        """As the docs name them: grant("Topic", "vetoline.", "Read")."""
        bindings = [
            admin.AclBinding(
                resource.upper(), prefix, "PREFIXED", f"User:{USER}", "*", one.upper(), "ALLOW"
            )
            for one in operations
        ]
        client = admin.AdminClient({"bootstrap.servers": self.address})
        for granted in client.create_acls(bindings).values():
            granted.result()

    def _make_certificates(self):
        def openssl(arguments):
            command = ["openssl", *arguments.split()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

        new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        openssl(f"{new} -subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign")
        for name, subject in (("broker", "broker"), ("client", USER)):
            openssl(
                f"{new} -subj /CN={subject} -keyout {name}.key -out {name}.crt -CA ca.crt "
                "-CAkey ca.key -addext subjectAltName=IP:127.0.0.1 "
                "-addext basicConstraints=CA:FALSE"
            )
        openssl(f"pkey -in client.key -aes256 -passout pass:{PASSWORD} -out client-locked.key")
        parts = (self.folder / f"broker.{ending}" for ending in ("key", "crt"))
        (self.folder / "broker.pem").write_text("".join(part.read_text() for part in parts))
