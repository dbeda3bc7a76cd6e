import javassist.CannotCompileException;
import javassist.ClassPool;
import javassist.CtClass;
import javassist.expr.ExprEditor;
import javassist.expr.MethodCall;

/**
 * Writes a copy of Beam's gRPC server factory that listens on loopback alone, to the folder given.
 *
 * <p>Beam's takes the port of the address it is handed and drops the host, and no option changes
 * that. The job server, which runs whatever it is sent, would be open to the network.
 */
public class LoopbackOnly {
  private static final String FACTORY =
      "org.apache.beam.sdk.fn.server.ServerFactory$InetSocketAddressServerFactory";
  private static final String ADDRESS =
      "new java.net.InetSocketAddress(java.net.InetAddress.getLoopbackAddress(), $1)";

  public static void main(String[] args) throws Exception {
    CtClass factory = ClassPool.getDefault().get(FACTORY);
    factory.instrument(
        new ExprEditor() {
          @Override
          public void edit(MethodCall call) throws CannotCompileException {
            if (call.getMethodName().equals("forPort")) {
              call.replace("$_ = " + call.getClassName() + ".forAddress(" + ADDRESS + ");");
            }
          }
        });
    if (!factory.isModified()) {
      throw new IllegalStateException("This Beam opens its ports in another way");
    }
    factory.writeFile(args[0]);
  }
}
