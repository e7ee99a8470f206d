const script = document.currentScript ?? document.querySelector('script[src*="thinkwire.js"]');

/** The script is served by the mount that it talks to. */
export const defaultUrl = new URL(".", (script as HTMLScriptElement | null)?.src || location.href).href;
