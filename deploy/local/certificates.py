"""A throwaway certificate authority, and a broker certificate for loopback that it signed."""

from pathlib import Path

from deploy.local import programs

CA_FILE = "ca.pem"
KEYSTORE_FILE = "broker.p12"
KEYSTORE_PASSWORD = "throwaway"


def create_certificates(directory: Path) -> None:
    """Uses keytool, which comes with the Java that Kafka needs anyway."""
    if (directory / CA_FILE).exists():
        return
    (directory / KEYSTORE_FILE).unlink(missing_ok=True)
    keytool = programs.java_home() / "bin" / "keytool"
    new_key = "-genkeypair -keyalg EC -startdate -1d -validity 3650"
    steps = [
        f"{new_key} -alias ca -dname CN=throwaway-ca -ext bc:critical=ca:true -ext ku:critical=keyCertSign",
        f"{new_key} -alias broker -dname CN=localhost -signer ca -ext san=ip:127.0.0.1,dns:localhost",
        f"-exportcert -alias ca -rfc -file {CA_FILE}.draft",
        # Without its key the authority can sign nothing else, and the broker cannot present the wrong one.
        "-delete -alias ca",
    ]
    store = ["-keystore", KEYSTORE_FILE, "-storepass", KEYSTORE_PASSWORD, "-J-XX:TieredStopAtLevel=1"]
    for step in steps:
        programs.run("Making Kafka's certificates", [keytool, *step.split(), *store], cwd=directory)
    (directory / f"{CA_FILE}.draft").replace(directory / CA_FILE)
