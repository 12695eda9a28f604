CREATE TABLE public.accounts (
    id integer NOT NULL,
    balance bigint NOT NULL
);
INSERT INTO public.accounts VALUES
	(1, 1000);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (id);
