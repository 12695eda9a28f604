CREATE TABLE public.accounts (
    id integer NOT NULL,
    balance bigint NOT NULL
);
INSERT INTO public.accounts VALUES
	(2, 1000),
	(5, 1000),
	(6, 1000),
	(7, 1000),
	(8, 1000),
	(1, 990),
	(3, 990),
	(4, 990);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (id);
