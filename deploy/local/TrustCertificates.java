import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Adds every certificate of a PEM file to this Java's trust store. keytool would take only the first. */
class TrustCertificates {
    public static void main(String[] arguments) throws Exception {
        var file = Path.of(System.getProperty("java.home"), "lib", "security", "cacerts");
        var password = "changeit".toCharArray();
        var store = KeyStore.getInstance(file.toFile(), password);
        try (var bundle = Files.newInputStream(Path.of(arguments[0]))) {
            for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
                store.setCertificateEntry("system-" + store.size(), certificate);
            }
        }
        // The file is a hard link into conda's package cache, which other environments share.
        Files.delete(file);
        try (var output = Files.newOutputStream(file)) {
            store.store(output, password);
        }
    }
}
